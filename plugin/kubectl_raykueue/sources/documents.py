"""From a file's bytes to objects, as kubectl reads them, each with its place in the file."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import yaml

from kubectl_raykueue.sources.go_yaml import GoLoader
from raykueue.errors import RaykueueError
from raykueue.objects import FieldPath, Obj, kind_of

STDIN = "-"
DEEPEST_NESTING = 100
MOST_ALIASED_NODES = 1_000_000
_MIB = 2**20
_TOO_DEEP = f"nested deeper than the limit of {DEEPEST_NESTING} levels"

# What one document holds, its node, and its first line.
_Value = tuple[Any, yaml.Node | None, int]


class BrokenFile(RaykueueError):
    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}" if line else f"{file}: {problem}")
        self.file, self.line, self.problem = file, line, problem


@dataclass(frozen=True, eq=False)
class Document:
    file: str
    obj: Obj
    # None for the JSON that is not also YAML.
    node: yaml.Node | None
    first_line: int

    def trail(self, path: FieldPath) -> list[tuple[yaml.Node, yaml.Node]]:
        """The key and value nodes along a path, as far as it exists. An item is its own key."""
        node, trail = self.node, []
        for step in path:
            if isinstance(node, yaml.MappingNode):
                found = [pair for pair in node.value if pair[0].value == step]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                found = [(item, item) for item in node.value[step : step + 1]]
            else:
                found = []
            if not found:
                break
            trail.append(found[-1])
            node = found[-1][1]
        return trail

    def line_of(self, path: FieldPath) -> int:
        trail = self.trail(path)
        return trail[-1][0].start_mark.line + 1 if trail else self.first_line


def read_bytes(file: str, largest: int) -> bytes:
    too_large = BrokenFile(file, None, f"larger than the limit of {largest // _MIB} MiB")
    try:
        if file != STDIN and Path(file).stat().st_size > largest:
            raise too_large
        with sys.stdin.buffer if file == STDIN else Path(file).open("rb") as stream:
            # A pipe has no size to ask for, and one read of `largest` would reserve all of it.
            data = b"".join(islice(iter(lambda: stream.read(_MIB), b""), largest // _MIB + 1))
    except OSError as error:
        raise BrokenFile(file, None, error.strerror or str(error)) from None
    if len(data) > largest:
        raise too_large
    return data


def saved_objects(file: str, data: bytes) -> tuple[list[Obj], list[Obj]]:
    """A snapshot's documents, and the objects in them. JSON parses far faster as JSON."""
    try:
        values: list[_Value] = [(orjson.loads(data), None, 1)]
    except orjson.JSONDecodeError:
        values = _json_values(data) or _values(file, data, rejoined=True)
    if all(value is None for value, _, _ in values):
        raise BrokenFile(file, None, "there is nothing in it")
    objects = [document.obj for value in values for document in _unpacked(file, *value)]
    return [value for value, _, _ in values if value], objects


def parse_documents(file: str, data: bytes) -> list[Document]:
    return [document for value in _values(file, data) for document in _unpacked(file, *value)]


def _values(file: str, data: bytes, rejoined: bool = False) -> list[_Value]:
    try:
        _check_limits(file, data)
        return list(_yaml_values(data, rejoined))
    except (yaml.YAMLError, ValueError) as error:
        if values := _json_values(data):
            return values
        raise _explained(file, data, error) from None


def _yaml_values(data: bytes, rejoined: bool) -> Iterator[_Value]:
    loader = GoLoader(data)
    while loader.check_node():
        if whole := loader.get_node():
            for node in _unjoined(whole) if rejoined else [whole]:
                yield loader.construct_document(node), node, node.start_mark.line + 1


def _unjoined(node: yaml.Node) -> Iterator[yaml.Node]:
    """`>>` joins documents with no `---`, so a key that comes again starts the next one."""
    if not isinstance(node, yaml.MappingNode):
        yield node
        return
    parts: list[dict[str, tuple[yaml.Node, yaml.Node]]] = [{}]
    for key, value in node.value:
        if str(key.value) in parts[-1]:
            parts.append({})
        parts[-1][str(key.value)] = key, value
    for part in parts:
        yield yaml.MappingNode(node.tag, list(part.values()), node.start_mark)


def _json_values(data: bytes) -> list[_Value]:
    """kubectl also takes JSON that is no YAML: objects back to back, and surrogate escapes."""
    values: list[_Value] = []
    try:
        text, start, line = data.decode("utf-8-sig"), 0, 1
        while found := re.compile(r"\S").search(text, start):
            line += text.count("\n", start, found.start())
            _, start = json.JSONDecoder().raw_decode(text, found.start())
            values.append((orjson.loads(text[found.start() : start]), None, line))
            line += text.count("\n", found.start(), start)
    except (ValueError, RecursionError):
        return []
    return values


def _check_limits(file: str, data: bytes) -> None:
    """On the stream of events, before anything is built or expanded."""
    open_nodes: list[tuple[str | None, int]] = []
    anchored_sizes: dict[str, int] = {}
    nodes = aliased = 0
    for event in yaml.parse(data, yaml.CSafeLoader):
        problem = ""
        if isinstance(event, yaml.ScalarEvent):
            nodes += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, nodes))
            nodes += 1
            if len(open_nodes) > DEEPEST_NESTING:
                problem = _TOO_DEEP
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            if anchor:
                anchored_sizes[anchor] = nodes - before
        elif isinstance(event, yaml.AliasEvent):
            size = anchored_sizes.get(event.anchor or "", 1)
            nodes, aliased = nodes + size, aliased + size
            if any(anchor == event.anchor for anchor, _ in open_nodes):
                problem = f"the alias *{event.anchor} is inside its own anchor"
            elif aliased > MOST_ALIASED_NODES:
                problem = f"aliases expand past the limit of {MOST_ALIASED_NODES:,} nodes"
        if problem:
            raise BrokenFile(file, event.start_mark.line + 1 if event.start_mark else None, problem)


def _explained(file: str, data: bytes, error: Exception) -> BrokenFile:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        position = getattr(error, "position", None)
        line = None if position is None else data.count(b"\n", 0, position) + 1
        return BrokenFile(file, line, f"not valid YAML: {str(error).splitlines()[0]}")
    line = error.problem_mark.line + 1
    # The scanner reads ahead, and can reach a limit of its own before we see an event.
    if "nesting depth" in str(error.problem):
        return BrokenFile(file, line, _TOO_DEEP)
    for number, text in enumerate(data.splitlines()[:line], 1):
        if re.match(rb"\s*(- |[\w./-]+: +)?\{\{", text):
            return BrokenFile(
                file, number, "a template that was not rendered; run helm template first"
            )
    context = error.context_mark
    start = f" ({error.context} from line {context.line + 1})" if context else ""
    return BrokenFile(file, line, f"not valid YAML: {error.problem}{start}")


def _unpacked(file: str, value: Any, node: yaml.Node | None, line: int) -> Iterator[Document]:
    stack = [Document(file, value, node, line)]
    while stack:
        document = stack.pop()
        if document.obj is None:
            continue
        if not isinstance(document.obj, dict):
            raise BrokenFile(file, document.first_line, "not a Kubernetes object")
        kind, items = kind_of(document.obj), document.obj.get("items")
        if not (kind.endswith("List") and isinstance(items, list | None)):
            yield document
            continue
        # The API server's own lists leave the kind off their items.
        implied = {"apiVersion": document.obj.get("apiVersion"), "kind": kind.removesuffix("List")}
        trail = document.trail(("items",))
        for index, item in reversed(list(enumerate(items or ()))):
            inner = trail[0][1].value[index] if trail else None
            item = implied | item if isinstance(item, dict) else item
            stack.append(
                Document(
                    file, item, inner, inner.start_mark.line + 1 if inner else document.first_line
                )
            )
