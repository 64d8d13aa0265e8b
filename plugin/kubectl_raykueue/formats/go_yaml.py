"""PyYAML, made to agree with kubectl's Go library where the two differ."""

import math
import re
from collections.abc import Hashable
from itertools import chain
from typing import Any

import yaml

from raykueue.k8s.objects import FieldPath

_DEEPEST_NESTING = 100
_MOST_ALIASED_NODES = 1_000_000
TOO_DEEP = f"nested deeper than the limit of {_DEEPEST_NESTING} levels"
_TAG = "tag:yaml.org,2002:"
_PLAIN = "!plain"
_MERGE = _TAG + "merge"
_WORDS: dict[str, bool | None] = {
    form: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "null ~"))
    for word in words.split()
    for form in (word, word.capitalize(), word.upper())
} | {"": None}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0[0-7]*|[1-9][0-9]{0,19})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")


class PastLimit(Exception):
    """YAML that is valid, and too costly to expand."""

    def __init__(self, problem: str, event: yaml.Event) -> None:
        super().__init__(problem)
        self.mark = event.start_mark


class GoLoader(yaml.composer.Composer, yaml.CSafeLoader):
    """A loader that composes in Python, because the composer in C cannot be overridden."""

    def __init__(self, text: str, aliased: int) -> None:
        yaml.CSafeLoader.__init__(self, text)
        yaml.composer.Composer.__init__(self)
        self._path: list[Any] = []
        # How many nodes the file's aliases stand for so far.
        self.aliased = aliased
        self._extents: dict[yaml.Node, tuple[int, int]] = {}
        # The keys that one map has twice. The last one counts.
        self.repeated: list[FieldPath] = []

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is yaml.ScalarNode and implicit[0]:
            return _MERGE if value == "<<" else _PLAIN
        return super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event: Any = self.peek_event()
        if isinstance(event, yaml.AliasEvent):
            node = super().compose_node(parent, index)
            self._check_alias(event, node)
            return node
        if len(self._path) >= _DEEPEST_NESTING and isinstance(event, yaml.CollectionStartEvent):
            raise PastLimit(TOO_DEEP, event)
        # An anchor may be given again, and then means the later node.
        self.anchors.pop(event.anchor, None)
        self._path.append(getattr(index, "value", index))
        node = super().compose_node(parent, index)
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key in (str(key.value) for key, _ in node.value if key.tag != _MERGE):
                if key in seen:
                    self.repeated.append((*self._path[1:], key))
                seen.add(key)
        self._path.pop()
        return node

    def _check_alias(self, alias: yaml.AliasEvent, node: yaml.Node) -> None:
        if not node.end_mark:
            raise PastLimit(f"the alias *{alias.anchor} is inside its own anchor", alias)
        size, depth = self._extent(node)
        self.aliased += size
        if self.aliased > _MOST_ALIASED_NODES:
            raise PastLimit(
                f"aliases expand past the limit of {_MOST_ALIASED_NODES:,} nodes", alias
            )
        if len(self._path) + depth > _DEEPEST_NESTING:
            raise PastLimit(TOO_DEEP, alias)

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        """Return how many nodes and how many levels it has once its aliases are expanded."""
        if isinstance(node, yaml.ScalarNode):
            return 1, 0
        if node not in self._extents:
            children = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
            extents = list(map(self._extent, children))
            deepest = max((depth for _, depth in extents), default=0)
            self._extents[node] = 1 + sum(size for size, _ in extents), 1 + deepest
        return self._extents[node]

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merge where `<<` stands, as Go does, so that it overrules the keys before it."""
        pairs = []
        for key, value in node.value:
            if key.tag != _MERGE:
                pairs.append((key, value))
                continue
            sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
            for merged in reversed(sources):
                if not isinstance(merged, yaml.MappingNode):
                    raise _refusal(merged, "<< takes a map, or a list of maps")
                self.flatten_mapping(merged)
                pairs += merged.value
        node.value = pairs

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        return {
            str(key).lower() if isinstance(key, bool) else str(key): value
            for key, value in super().construct_mapping(node, deep).items()
        }


class GoDumper(yaml.CSafeDumper):
    """A dumper that also quotes text such as `y` and `12e3`, which Go takes for other types."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if tag != _TAG + "str" or not implicit[0]:
            return tag
        digits = value.replace("_", "")
        is_other = value in _WORDS or _INTEGER.fullmatch(digits) or _FLOAT.fullmatch(digits)
        return _PLAIN if is_other else tag


def _refusal(node: yaml.Node, problem: str) -> yaml.YAMLError:
    return yaml.constructor.ConstructorError(None, None, problem, node.start_mark)


def _untyped(loader: GoLoader, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_yaml_map(node)
    return loader.construct_yaml_seq(node) if isinstance(node, yaml.SequenceNode) else node.value


def _plain(loader: GoLoader, node: yaml.Node) -> Any:
    """Return a scalar as it is once it has been turned into JSON, where `1e+06` is whole."""
    if not isinstance(text := node.value, str):
        return _untyped(loader, node)
    if text in _WORDS or text[0] not in "+-.0123456789":
        return _WORDS.get(text, text)
    if _NOT_FINITE.fullmatch(text):
        raise _refusal(node, f"{text} is a number that JSON cannot hold; put it in quotes")
    digits = text if text[0] == "." else text.replace("_", "")
    if _INTEGER.fullmatch(digits):
        return int(digits, 8 if re.fullmatch("[-+]?0[0-7]+", digits) else 0)
    if not (_FLOAT.fullmatch(digits) and math.isfinite(number := float(digits))):
        return text
    return int(number) if number.is_integer() and abs(number) < 1e21 else number


_CONSTRUCTORS: dict[Any, Any] = {
    None: _untyped,
    _PLAIN: _plain,
    **{_TAG + name: _untyped for name in ("timestamp", "binary", "set", "omap", "pairs")},
    **{_TAG + name: _plain for name in ("int", "float", "bool")},
}
for _tag, _constructor in _CONSTRUCTORS.items():
    GoLoader.add_constructor(_tag, _constructor)
