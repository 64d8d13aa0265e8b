"""A file's objects as kubectl reads them, each with its place in the file."""

import json
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import webencodings
import yaml

from kubectl_raykueue.formats.go_yaml import TOO_DEEP, GoLoader, PastLimit
from raykueue.errors import RaykueueError
from raykueue.k8s.objects import FieldPath, Obj, kind_of

STDIN = "-"
_MIB = 2**20
# Files that were joined have their byte-order marks after it.
_SEPARATOR = re.compile("^---(.*)(?:\n|\\Z)\ufeff?", re.MULTILINE)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Part(NamedTuple):
    """The text between two lines of `---`, which kubectl parses by itself."""

    text: str
    # Where it starts in the file, and how many lines come before it.
    offset: int
    lines_before: int


class BrokenFile(RaykueueError):
    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}" if line else f"{file}: {problem}")
        self.file = file
        self.line = line
        self.problem = problem


@dataclass(frozen=True, eq=False)
class Document:
    file: str
    obj: Obj
    # None for the JSON that is not also YAML.
    node: yaml.Node | None
    first_line: int
    # The places of its nodes count from the start of this.
    part: Part = Part("", 0, 0)  # noqa: RUF009
    repeated_keys: Sequence[FieldPath] = ()

    @property
    def is_of_a_file(self) -> bool:
        """False for one such as that of `--set`, which is a whole object and has no lines."""
        return self.first_line > 0

    def trail(self, path: FieldPath) -> list[tuple[yaml.Node, yaml.Node]]:
        """Return the key and value nodes along a path, as far as it goes. An item is its key."""
        node, trail = self.node, []
        for step in path:
            if isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if pair[0].value == step]
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int):
                pairs = [(item, item) for item in node.value[step : step + 1]]
            else:
                pairs = []
            if not pairs:
                break
            trail.append(pairs[-1])
            _, node = pairs[-1]
        return trail

    def line_of(self, path: FieldPath) -> int:
        trail = self.trail(path)
        return _line(self.part, trail[-1][0].start_mark) if trail else self.first_line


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


def decoded(data: bytes) -> tuple[str, Any]:
    """Return the text and its codec. A byte that is not UTF-8 is kept, to be written back."""
    text, encoding = webencodings.decode(data, webencodings.UTF8, "surrogateescape")
    return text, encoding.codec_info


def text_of(file: str, data: bytes) -> str:
    try:
        return decoded(data)[0]
    except UnicodeDecodeError as error:
        raise BrokenFile(file, None, f"not valid {error.encoding}: {error.reason}") from None


def saved_objects(file: str, data: bytes) -> tuple[list[Obj], list[Obj]]:
    """Return a snapshot's documents, and the objects in them. JSON parses far faster as JSON."""
    try:
        wholes = [Document(file, orjson.loads(data), None, 1)]
    except orjson.JSONDecodeError:
        text = text_of(file, data)
        wholes = _json_documents(file, text) or _documents(file, text, rejoined=True)
    if all(document.obj is None for document in wholes):
        raise BrokenFile(file, None, "there is nothing in it")
    objects = [document.obj for whole in wholes for document in _unpacked(whole)]
    return [document.obj for document in wholes if document.obj], objects


def parse_documents(file: str, text: str) -> list[Document]:
    return [document for whole in _documents(file, text) for document in _unpacked(whole)]


def _line(part: Part, mark: Any) -> int:
    return part.lines_before + int(mark.line) + 1


def _documents(file: str, text: str, *, rejoined: bool = False) -> list[Document]:
    documents = []
    aliased = 0
    for part in _parts(file, text):
        try:
            # kubectl puts a replacement character for each byte that it cannot decode.
            loader = GoLoader(_UNDECODED.sub("\ufffd", part.text), aliased)
            while loader.check_node() and (whole := loader.get_node()):
                repeated, loader.repeated = loader.repeated, []
                for node in _unjoined(whole) if rejoined else [whole]:
                    obj = loader.construct_document(node)
                    line = _line(part, node.start_mark)
                    documents.append(Document(file, obj, node, line, part, repeated))
        except PastLimit as error:
            raise BrokenFile(file, _line(part, error.mark), str(error)) from None
        except (yaml.YAMLError, ValueError) as error:
            if documents := _json_documents(file, text):
                return documents
            raise _explained(file, part, error) from None
        aliased = loader.aliased
    return documents


def _parts(file: str, text: str) -> Iterator[Part]:
    start = lines = 0
    for separator in _SEPARATOR.finditer(text):
        yield Part(text[start : separator.start()], start, lines)
        lines += text.count("\n", start, separator.start()) + 1
        if (rest := separator[1].strip()) and not rest.startswith("#"):
            raise BrokenFile(file, lines, "kubectl allows only a comment after ---")
        start = separator.end()
    yield Part(text[start:], start, lines)


def _unjoined(node: yaml.Node) -> Iterator[yaml.Node]:
    """Split at each key that comes again, as `>>` joins documents with no `---`."""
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


def _json_documents(file: str, text: str) -> list[Document]:
    """Parse the JSON that kubectl takes and YAML does not: back to back, or with surrogates."""
    documents = []
    start = 0
    line = 1
    try:
        text = _UNDECODED.sub("\ufffd", text)
        while opening := re.compile(r"\S").search(text, start):
            line += text.count("\n", start, opening.start())
            _, start = json.JSONDecoder().raw_decode(text, opening.start())
            documents.append(
                Document(file, orjson.loads(text[opening.start() : start]), None, line)
            )
            line += text.count("\n", opening.start(), start)
    except (ValueError, RecursionError):
        return []
    return documents


def _explained(file: str, part: Part, error: Exception) -> BrokenFile:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        before = part.text.encode(errors="replace")[: getattr(error, "position", 0)]
        problem = f"not valid YAML: {str(error).splitlines()[0]}"
        if isinstance(error, yaml.reader.ReaderError):
            problem = f"{error.reason}; if it is UTF-16 with no byte-order mark, save it as UTF-8"
        return BrokenFile(file, part.lines_before + before.count(b"\n") + 1, problem)
    line = _line(part, error.problem_mark)
    # The scanner reads ahead, and can reach a limit of its own before we see an event.
    if "nesting depth" in str(error.problem):
        return BrokenFile(file, line, TOO_DEEP)
    lines = part.text.split("\n")[: error.problem_mark.line + 1]
    for number, text in enumerate(lines, part.lines_before + 1):
        if re.match(r"\s*(- |[\w./-]+: +)?\{\{", text):
            problem = "a template that was not rendered; run helm template first"
            return BrokenFile(file, number, problem)
        if re.match("[ -]*[\t\xa0]", text) and number >= line - 1:
            problem = "not valid YAML: it is indented with a tab or a no-break space"
            return BrokenFile(file, number, problem)
    context = error.context_mark
    start = f" ({error.context} from line {_line(part, context)})" if context else ""
    return BrokenFile(file, line, f"not valid YAML: {error.problem}{start}")


def _unpacked(document: Document) -> Iterator[Document]:
    if document.obj is None:
        return
    if not isinstance(document.obj, dict):
        raise BrokenFile(document.file, document.first_line, "not a Kubernetes object")
    kind = kind_of(document.obj)
    items = document.obj.get("items")
    if not (kind.endswith("List") and isinstance(items, list | None)):
        yield document
        return
    # The API server's own lists leave the kind off their items.
    implied = {"apiVersion": document.obj.get("apiVersion"), "kind": kind.removesuffix("List")}
    trail = document.trail(("items",))
    repeated = dict[object, list[FieldPath]]()
    for path in document.repeated_keys:
        # A List's own are told of with its first item.
        _, index, *within_item = path if len(path) > 2 else ("items", 0, *path)
        repeated.setdefault(index, []).append(tuple(within_item))
    for index, item in enumerate(items or ()):
        obj = implied | item if isinstance(item, dict) else item
        node = trail[0][1].value[index] if trail else None
        line = _line(document.part, node.start_mark) if node else document.first_line
        own = repeated.get(index, ())
        yield from _unpacked(Document(document.file, obj, node, line, document.part, own))
