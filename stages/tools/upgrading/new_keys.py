"""Adds a release's new keys to a user's params.yaml, and changes none of its lines."""

import re
from collections.abc import Iterator
from pathlib import Path

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from stages.common.params import read_yaml


def add_new_keys(own: Path, released: Path) -> str:
    """The text of `own`, with the lines and comments of each key that only `released` has."""
    read_yaml(own)  # which names a fault in it
    own_text, released_text = (path.read_text(encoding="utf-8") for path in (own, released))
    # The released record of presets describes the demo. The user's is worked out after the merge.
    released_text = re.sub(r"(?m)^presets: \[.*?\]", "presets: []", released_text)
    lines = own_text.split("\n")
    trees = (YAML().compose(text) for text in (own_text, released_text))
    insertions = sorted(_insertions(released_text.split("\n"), *trees), key=lambda each: each[0])
    # From the end, so that the line numbers still to come stay true.
    for place, added in reversed(insertions):
        lines[place:place] = added
    return "\n".join(lines)


def _insertions(
    released_lines: list[str], own: MappingNode, released: MappingNode
) -> Iterator[tuple[int, list[str]]]:
    """Each missing key's lines, and the number of the line in `own` that they go before."""
    entries = {key.value: (key, value) for key, value in own.value}
    first = own.value[0][0].start_mark
    place, start = first.line, released.value[0][0].start_mark.line
    for key, value in released.value:
        end = _end(key, value)
        if key.value not in entries:
            indent = " " * first.column
            added = (line[key.start_mark.column :] for line in released_lines[start:end])
            yield place, [line and indent + line for line in added]
        else:
            own_key, own_value = entries[key.value]
            # A section written as {a: 1} has no room for a line, and gets its keys after the merge.
            if _is_block(own_value) and _is_block(value):
                yield from _insertions(released_lines, own_value, value)
            place = _end(own_key, own_value)
        start = end


def _is_block(node: Node) -> bool:
    return isinstance(node, MappingNode) and not node.flow_style


def _end(key: Node, value: Node) -> int:
    """The number of the line after a key's value."""
    if _is_block(value):
        return max(key.end_mark.line + 1, _end(*value.value[-1]))
    if isinstance(value, SequenceNode) and not value.flow_style:
        return _end(key, value.value[-1])
    if isinstance(value, ScalarNode) and not value.value and not value.style:
        return key.end_mark.line + 1  # an empty value is marked where the next key starts
    return max(key.end_mark.line + 1, value.end_mark.line + (value.end_mark.column > 0))
