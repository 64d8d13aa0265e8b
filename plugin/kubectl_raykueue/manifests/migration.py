"""The migration of `rayNodeType` in a file's text, which leaves every other byte alone."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby
from typing import Any, NamedTuple

import yaml

from kubectl_raykueue.formats.documents import BrokenFile, Document, Part, parse_documents
from kubectl_raykueue.sources.files import ManifestFile
from raykueue.k8s.objects import FieldPath, Obj, dig
from raykueue.ray.label_uses import CURRENT_KEY, LEGACY_KEY, LabelUse, uses_of

_LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029]|\\Z)")
_REST_OF_LINE = re.compile(r"[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n|\Z)")
_MOST_TRIES = 3


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class Migration(NamedTuple):
    splices: list[Splice]
    # Each object that is migrated, with its number of uses.
    done: dict[Document, int]


class _Unsafe(Exception):
    pass


def migrate(file: ManifestFile, left: Collection[Document]) -> Migration:
    """Migrate each object whole or not at all, and only if it reads back as it was meant."""
    migration = Migration([], {})
    for part, documents in groupby(file.documents, lambda document: document.part):
        splices, done = _migrate_part(part, list(documents), left)
        for start, end, text in splices:
            migration.splices.append(Splice(part.offset + start, part.offset + end, text))
        migration.done.update(done)
    return migration


def _migrate_part(part: Part, documents: list[Document], left: Collection[Document]) -> Migration:
    text = _Text(part.text)
    uses = {document: uses_of(document.obj) for document in documents}
    chosen: dict[Document, set[Splice]] = {}
    for document in documents:
        if uses[document] and document not in left:
            with suppress(_Unsafe):
                chosen[document] = {
                    splice for use in uses[document] for splice in text.splices(document, use)
                }
    # Each try gives up the objects that the one before showed to read back wrongly.
    for _ in range(_MOST_TRIES):
        if not chosen:
            break
        splices = sorted(set[Splice]().union(*chosen.values()))
        meant = {document: document.obj for document in documents}
        meant |= {document: _migrated(document.obj, uses[document]) for document in chosen}
        if not (misread := _misread(spliced(part.text, splices), meant)):
            return Migration(splices, {document: len(uses[document]) for document in chosen})
        chosen = {document: own for document, own in chosen.items() if document not in misread}
    return Migration([], {})


def spliced(text: str, splices: Iterable[Splice]) -> str:
    pieces, position = [], 0
    for start, end, replacement in splices:
        pieces += [text[position:start], replacement]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _misread(text: str, meant: dict[Document, Obj]) -> set[Document]:
    with suppress(BrokenFile, ValueError):
        pairs = zip(meant, parse_documents("", text), strict=True)
        return {old for old, new in pairs if _comparable(new.obj) != _comparable(meant[old])}
    return set(meant)


class _Text:
    def __init__(self, text: str) -> None:
        self.text = text
        self._line_starts = list(accumulate(map(len, _LINE.findall(text)), initial=0))

    def splices(self, document: Document, use: LabelUse) -> Iterator[Splice]:
        trail = document.trail(use.path)
        if len(trail) != len(use.path):
            raise _Unsafe
        key, value = trail[-1]
        if not _is_dropped(document.obj, use):
            yield self._renaming(key if use.role == "selector" else value)
            return
        start = self._offset(key.start_mark)
        end = self._offset(value.end_mark)
        container = trail[-2][1]
        is_flow = (
            getattr(container, "flow_style", False) and self._offset(container.start_mark) < start
        )
        if end <= start or "&" in self.text[start:end]:
            raise _Unsafe
        if is_flow:
            yield from self._flow_removal(start, end)
        else:
            yield from self._line_removal(start, end, is_item=key is value)

    def _renaming(self, node: yaml.Node) -> Splice:
        start = self.text.find(
            LEGACY_KEY, self._offset(node.start_mark), self._offset(node.end_mark)
        )
        if start < 0:
            raise _Unsafe
        return Splice(start, start + len(LEGACY_KEY), CURRENT_KEY)

    def _line_removal(self, start: int, end: int, *, is_item: bool = False) -> Iterator[Splice]:
        line_start = self.text.rfind("\n", 0, start) + 1
        lead = self.text[line_start:start]
        rest = _REST_OF_LINE.match(self.text, end)
        if not rest or lead.strip() != ("-" if is_item else ""):
            raise _Unsafe
        yield Splice(line_start, rest.end())

    def _flow_removal(self, start: int, end: int) -> Iterator[Splice]:
        if comma := re.compile(r"[ \t]*,[ \t]*").match(self.text, end):
            end = comma.end()
        else:
            # The last entry takes the comma before it, which JSON would not allow to trail.
            before = start
            while self.text[before - 1].isspace():
                before -= 1
            if self.text[before - 1] == ",":
                on_one_line = "\n" not in self.text[before:start]
                yield Splice(before - 1, start if on_one_line else before)
        try:
            yield from self._line_removal(start, end)
        except _Unsafe:
            yield Splice(start, end)

    def _offset(self, mark: Any) -> int:
        return int(self._line_starts[mark.line] + mark.column)


def _is_dropped(obj: Obj, use: LabelUse) -> bool:
    siblings = dig(obj, *use.path[:-1])
    has_siblings = use.role == "selector" or isinstance(use.path[-1], int)
    return use.role == "label" or (has_siblings and CURRENT_KEY in siblings)


def _migrated(obj: Obj, uses: Sequence[LabelUse]) -> Obj:
    # Backwards, so that dropping a list's item does not move those yet to come.
    for use in reversed(uses):
        obj = _replaced(obj, use.path, use.role, drop=_is_dropped(obj, use))
    return obj


def _replaced(parent: Any, path: FieldPath, role: str, *, drop: bool) -> Any:
    # It copies along the path, since an alias may share that with a place that must not change.
    key = path[0]
    copy = parent.copy()
    if len(path) > 1:
        copy[key] = _replaced(parent[key], path[1:], role, drop=drop)
    elif drop:
        del copy[key]
    elif role == "selector":
        copy[CURRENT_KEY] = copy.pop(key)
    else:
        copy[key] = copy[key].replace(LEGACY_KEY, CURRENT_KEY)
    return copy


def _comparable(value: Any) -> Any:
    # `labels:` with nothing under it reads as null, which Kubernetes takes for empty.
    if isinstance(value, dict):
        return {key: _comparable(inner) for key, inner in value.items()} or None
    return [_comparable(item) for item in value] if isinstance(value, list) else value
