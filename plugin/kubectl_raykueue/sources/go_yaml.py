"""PyYAML's loader, made to read as kubectl's Go library does where the two differ."""

import re
from typing import Any

import yaml

_TAG = "tag:yaml.org,2002:"


class GoLoader(yaml.composer.Composer, yaml.CSafeLoader):
    """libyaml parses, and Python composes, because the composer in C cannot be overridden."""

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        yaml.composer.Composer.__init__(self)

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event: Any = self.peek_event()
        if not isinstance(event, yaml.AliasEvent):
            # An anchor may be given again, and then means the later node.
            self.anchors.pop(event.anchor, None)
        return super().compose_node(parent, index)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


def _untyped(loader: GoLoader, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return loader.construct_yaml_map(node)
    return loader.construct_yaml_seq(node) if isinstance(node, yaml.SequenceNode) else node.value


def _number(loader: GoLoader, node: yaml.ScalarNode) -> Any:
    """Go has no base 60, so `12:30` is text."""
    if not node.value or ":" in node.value:
        return _untyped(loader, node)
    return yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)


def _boolean(loader: GoLoader, node: yaml.ScalarNode) -> bool:
    return str(node.value).lower() in ("y", "yes", "true", "on")


_CONSTRUCTORS: dict[Any, Any] = {
    None: _untyped,
    **{_TAG + name: _untyped for name in ("timestamp", "binary", "set", "omap", "pairs")},
    **{_TAG + name: _number for name in ("int", "float")},
    _TAG + "bool": _boolean,
}
for _tag, _constructor in _CONSTRUCTORS.items():
    GoLoader.add_constructor(_tag, _constructor)
GoLoader.add_implicit_resolver(_TAG + "bool", re.compile("^[yYnN]$"), list("yYnN"))
