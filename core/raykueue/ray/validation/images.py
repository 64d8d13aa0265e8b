"""Images that no kubelet can pull, or whose Rays cannot join each other."""

import re
from collections.abc import Iterator, Sequence

from raykueue.k8s.faults import Fault
from raykueue.k8s.objects import FieldPath, Obj, paths_in, text_at
from raykueue.text import shown

# The grammar of a reference, from the distribution project.
_HOST = r"(?:[a-zA-Z0-9][a-zA-Z0-9.-]*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@[A-Za-z][\w+.-]*:[0-9a-fA-F]{{32,}})?",
    re.ASCII,
)
_LONGEST_REFERENCE = 512
# Only Ray's own images are known to have the version in their tag.
_RAYS_OWN = re.compile(
    r"(?:.*/)?rayproject/ray(?:-ml|-llm)?:(\d+\.\d+\.\d+)(?:\.\w+)?(?:-(py\d+))?(?:[-@].*)?"
)


def unpullable_images(obj: Obj, templates: Sequence[FieldPath]) -> Iterator[Fault]:
    for template in templates:
        for part in ("containers", "initContainers"):
            for container in paths_in(obj, (*template, "spec", part)):
                image = text_at(obj, *container, "image")
                if image and not (len(image) < _LONGEST_REFERENCE and _REFERENCE.fullmatch(image)):
                    message = (
                        f"{shown(image)} is not the name of an image, so its pods would end in "
                        "InvalidImageName after admission"
                    )
                    yield Fault((*container, "image"), message)


def versions_that_differ(obj: Obj, groups: Sequence[FieldPath]) -> Iterator[Fault]:
    """Yield for each worker group that Ray would turn away. The head's group comes first."""
    paths = [(*group, "template", "spec", "containers", 0, "image") for group in groups]
    images = [_RAYS_OWN.fullmatch(text_at(obj, *path)[:_LONGEST_REFERENCE]) for path in paths]
    if not (images and (head := images[0])):
        return
    for path, worker in zip(paths, images, strict=True):
        for what, part in (("Ray", 1), ("Python", 2)):
            if worker and head[part] and worker[part] not in (None, head[part]):
                message = (
                    f"this has {what} {worker[part]} and the head has {head[part]}, so `ray start` "
                    "exits on each worker; use the same version"
                )
                yield Fault(path, message)
