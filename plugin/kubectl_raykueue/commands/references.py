"""Naming Ray objects on the command line, as kubectl allows."""

from collections.abc import Sequence
from typing import NamedTuple

import click

from raykueue.analysis.diagnosis import Diagnoser
from raykueue.errors import RaykueueError
from raykueue.objects import name_of
from raykueue.resources import QUEUEABLE
from raykueue.state.work import Work, work_in
from raykueue.text import did_you_mean

_KINDS = {
    f"{name}{suffix}": resource.kind
    for resource in QUEUEABLE
    for name in (resource.kind.lower(), resource.plural)
    for suffix in ("", f".{resource.group}", *(f".{v}.{resource.group}" for v in resource.versions))
}


class Reference(NamedTuple):
    """An empty kind or name stands for any."""

    kind: str
    name: str


def kind_named(word: str) -> str:
    return _KINDS.get(word.lower(), "")


def parse_references(words: Sequence[str]) -> list[Reference]:
    """`NAME`, `KIND/NAME`, `KIND NAME` or `KIND`, and several names of any of those."""
    if words and (kind := kind_named(words[0])):
        return [Reference(kind, name) for name in words[1:] or [""]]
    return [_parse(word) for word in words]


def parse_reference(words: Sequence[str]) -> Reference:
    # Where a name is needed, a lone `rayjob` is the name of something.
    references = [_parse(words[0])] if len(words) == 1 else parse_references(words)
    if len(references) != 1:
        raise click.UsageError("name one object, as NAME, KIND/NAME or KIND NAME")
    return references[0]


def find_work(
    diagnoser: Diagnoser, scope: str | None, every: Sequence[Work], reference: Reference
) -> list[Work]:
    kind, name = reference
    of_kind = [work for work in every if kind in ("", work.kind)]
    found = [work for work in of_kind if name in ("", work.name)]
    if not found and name and kind in ("", "RayCluster"):
        found = [work for work in every if name in map(name_of, work.children)]
        for work in found:
            diagnoser.notices[f"{name} belongs to {work.reference}, which is shown"] = None
    if found or not name:
        return found
    for resource in QUEUEABLE:
        if kind == resource.kind:
            diagnoser.state.require(resource, scope)
    where = f" in namespace {scope}" if scope else ""
    hint = did_you_mean(name, (work.name for work in of_kind))
    if namesake := next((work for work in every if work.name == name), None):
        hint = f'; did you mean "{namesake.reference}"?'
    raise RaykueueError(f'{kind or "Ray object"} "{name}" not found{where}{hint}')


def find_one(diagnoser: Diagnoser, namespace: str, reference: Reference) -> Work:
    found = find_work(diagnoser, namespace, work_in(diagnoser.state, namespace), reference)
    if len(found) > 1:
        choices = " or ".join(work.reference for work in found)
        raise RaykueueError(f'"{reference.name}" is ambiguous; say {choices}')
    return found[0]


def _parse(word: str) -> Reference:
    kind, slash, name = word.rpartition("/")
    if slash and not kind_named(kind):
        hint = did_you_mean(kind.lower(), _KINDS) or "; use raycluster, rayjob or rayservice"
        raise click.UsageError(f'"{kind}" is not a kind that Kueue queues{hint}')
    if not name:
        raise click.UsageError(f'"{word}" has no name in it')
    return Reference(kind_named(kind), name)
