"""Naming Ray objects on the command line, as kubectl allows."""

from collections.abc import Sequence
from typing import NamedTuple

import click

from raykueue.resources import QUEUEABLE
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


def _parse(word: str) -> Reference:
    kind, slash, name = word.rpartition("/")
    if slash and not kind_named(kind):
        hint = did_you_mean(kind.lower(), _KINDS) or "; use raycluster, rayjob or rayservice"
        raise click.UsageError(f'"{kind}" is not a kind that Kueue queues{hint}')
    if not name:
        raise click.UsageError(f'"{word}" has no name in it')
    return Reference(kind_named(kind), name)
