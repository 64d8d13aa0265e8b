"""Migrating `rayNodeType` in a file's text, leaving every other byte alone."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import yaml

from kubectl_raykueue.sources.documents import BrokenFile, Document, parse_documents
from kubectl_raykueue.sources.files import ManifestFile
from raykueue.objects import FieldPath, Obj, dig
from raykueue.ray.label_uses import LabelUse, uses_of
from raykueue.rules.legacy_labels import CURRENT_KEY, LEGACY_KEY

_BOM = "\ufeff"
_LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029]|\\Z)")
_REST_OF_LINE = re.compile(r"[ \t]*(?P<comment>#[^\r\n]*)?(?:\r\n|\r|\n|\Z)")


class Migration(NamedTuple):
    before: str
    after: str
    encoding: str
    edits: int
    # Objects that still use the key, because no edit of the text would be safe.
    left: list[Document]


class _Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


class _Unsafe(Exception):
    pass


def migrate(file: ManifestFile) -> Migration:
    """An object is migrated whole or not at all, or a selector could outlive its label."""
    todo = {
        n: uses for n, each in enumerate(file.documents) if (uses := uses_of(each.obj, LEGACY_KEY))
    }
    stream_start: Any = next(yaml.parse(file.data, yaml.CSafeLoader))
    encoding = stream_start.encoding
    text = _Text(file.data.decode(encoding))
    splices: dict[int, set[_Splice]] = {}
    for n, uses in todo.items():
        with suppress(_Unsafe):
            splices[n] = {each for use in uses for each in text.splices(file.documents[n], use)}

    def edited(chosen: Sequence[int]) -> str | None:
        """The new text, if reading it back gives exactly what was meant."""
        after = text.spliced({splice for n in chosen for splice in splices[n]})
        meant = [
            _migrated(each.obj, todo[n]) if n in chosen else each.obj
            for n, each in enumerate(file.documents)
        ]
        try:
            read_back = [each.obj for each in parse_documents(file.name, after.encode(encoding))]
        except BrokenFile:
            return None
        return after if _comparable(read_back) == _comparable(meant) else None

    chosen = list(splices)
    if not (after := edited(chosen)):
        chosen = [n for n in chosen if edited([n])]
        if not (after := edited(chosen)):
            chosen, after = [], text.text
    left = [file.documents[n] for n in todo if n not in chosen]
    return Migration(text.text, after, encoding, sum(len(todo[n]) for n in chosen), left)


class _Text:
    def __init__(self, text: str) -> None:
        self.text = text
        self._line_starts = list(accumulate(map(len, _LINE.findall(text)), initial=0))
        # The parser counts no column for a byte-order mark.
        self._line_starts[0] = len(_BOM) if text.startswith(_BOM) else 0

    def spliced(self, splices: set[_Splice]) -> str:
        pieces, position = [], 0
        for start, end, replacement in sorted(splices):
            pieces += [self.text[position:start], replacement]
            position = max(position, end)
        return "".join(pieces) + self.text[position:]

    def splices(self, document: Document, use: LabelUse) -> Iterator[_Splice]:
        trail = document.trail(use.path)
        if len(trail) != len(use.path):
            raise _Unsafe
        key, value = trail[-1]
        if not _is_dropped(document.obj, use):
            yield self._renaming(key if use.role == "selector" else value)
            return
        start, end = self._offset(key.start_mark), self._offset(value.end_mark)
        container = trail[-2][1]
        is_flow = (
            getattr(container, "flow_style", False) and self._offset(container.start_mark) < start
        )
        if end <= start or "&" in self.text[start:end]:
            raise _Unsafe
        yield from (
            self._flow_removal(start, end)
            if is_flow
            else self._line_removal(start, end, key is value)
        )

    def _renaming(self, node: yaml.Node) -> _Splice:
        start = self.text.find(
            LEGACY_KEY, self._offset(node.start_mark), self._offset(node.end_mark)
        )
        if start < 0:
            raise _Unsafe
        return _Splice(start, start + len(LEGACY_KEY), CURRENT_KEY)

    def _line_removal(self, start: int, end: int, is_item: bool = False) -> Iterator[_Splice]:
        line_start = self.text.rfind("\n", 0, start) + 1
        lead, rest = self.text[line_start:start], _REST_OF_LINE.match(self.text, end)
        if not rest or lead.strip() != ("-" if is_item else ""):
            raise _Unsafe
        if rest["comment"]:
            yield _Splice(start - len(lead.lstrip()), rest.start("comment"))
        else:
            yield _Splice(line_start, rest.end())

    def _flow_removal(self, start: int, end: int) -> Iterator[_Splice]:
        if comma := re.compile(r"[ \t]*,[ \t]*").match(self.text, end):
            end = comma.end()
        else:
            # The last entry takes the comma before it, which JSON would not allow to trail.
            before = len(self.text[:start].rstrip())
            if self.text[before - 1] == ",":
                on_one_line = "\n" not in self.text[before:start]
                yield _Splice(before - 1, start if on_one_line else before)
        try:
            yield from self._line_removal(start, end)
        except _Unsafe:
            yield _Splice(start, end)

    def _offset(self, mark: Any) -> int:
        return int(self._line_starts[mark.line] + mark.column)


def _is_dropped(obj: Obj, use: LabelUse) -> bool:
    siblings = dig(obj, *use.path[:-1])
    has_siblings = use.role == "selector" or isinstance(use.path[-1], int)
    return use.role == "label" or (has_siblings and CURRENT_KEY in siblings)


def _migrated(obj: Obj, uses: Sequence[LabelUse]) -> Obj:
    # Backwards, so that dropping a list's item does not move those yet to come.
    for use in reversed(uses):
        obj = _replaced(obj, use.path, use.role, _is_dropped(obj, use))
    return obj


def _replaced(parent: Any, path: FieldPath, role: str, drop: bool) -> Any:
    """Copies along the path, since an alias may share it with a place that must not change."""
    key, copy = path[0], parent.copy()
    if path[1:]:
        copy[key] = _replaced(parent[key], path[1:], role, drop)
    elif drop:
        del copy[key]
    elif role == "selector":
        copy[CURRENT_KEY] = copy.pop(key)
    else:
        copy[key] = copy[key].replace(LEGACY_KEY, CURRENT_KEY)
    return copy


def _comparable(value: Any) -> Any:
    """`labels:` with nothing under it reads as null, which Kubernetes takes for empty."""
    if isinstance(value, dict):
        return {key: _comparable(inner) for key, inner in value.items()} or None
    return [_comparable(item) for item in value] if isinstance(value, list) else value
