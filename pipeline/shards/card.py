"""The dataset card that stands beside the manifest."""

import json
import re
from itertools import pairwise
from typing import Any

from .manifest import TRAIN, count_views
from .plan import plain_name

CARD = "README.md"
BAR_WIDTH = 30

_FORMAT = """\
## Format

Each tar is a [WebDataset](https://github.com/webdataset/webdataset) shard, and `manifest.json` \
lists them with their sizes and SHA-256. A sample is `KEY.jpg` and `KEY.json`. The JSON's `refs` \
are the objects, each with its `sentences`, its `bbox_xyxy` in that picture's pixels and its \
`box_ratio`. `window_xyxy` is the part of the original that is shown, in the original's pixels, \
mirrored if `flipped`. A picture with a side over `max_side` is stored reduced to that.

View 0 is the original, and the only view of a held-out split. Every view holds each expression \
of its split once, so read one view an epoch. `datasets.load_dataset(FOLDER)` gives view 0 of \
each split, and `load_dataset(FOLDER, "view1")` the first augmented view.
"""


def render_card(manifest: dict[str, Any]) -> str:
    sections = (_front_matter, _source, _counts, _recipe, _histogram)
    return "\n".join([*(section(manifest) for section in sections), _FORMAT])


def _front_matter(manifest: dict[str, Any]) -> str:
    """Tells `datasets` which files are which split. It allows no hyphen in a split's name."""
    lines = ["---", "tags:", "- webdataset", "- visual-grounding", "configs:"]
    for view in range(max(count_views(manifest, split) for split in manifest["splits"])):
        lines += [f"- config_name: {f'view{view}' if view else 'default'}", "  data_files:"]
        for split in [TRAIN] if view else manifest["splits"]:
            name = plain_name(split)
            lines.append(f"  - split: {json.dumps(name.replace('-', '_'))}")
            lines.append(f"    path: {json.dumps(f'{name}/view{view:02d}-*.tar')}")
    return "\n".join([*lines, "---", ""])


def _source(manifest: dict[str, Any]) -> str:
    source = manifest["source"]
    dropped = source["dropped"]
    official = "the official files, with their counts checked"
    return (
        f"# Visual grounding shards: {_as_text(', '.join(source['datasets']))}\n\n"
        "Pictures, phrases and the box that each phrase refers to. Built by tobvg.\n\n"
        "## Source\n\n"
        f"- Source: `{source['source']}`{f' ({official})' if source['official'] else ''}\n"
        f"- Credit: {_as_text(source['credit'])}\n"
        f"- Licence: {_as_text(source['licence'])}\n"
        f"- Dropped from training because the photo is held out: {dropped['photos']:,} photos, "
        f"{dropped['expressions']:,} expressions\n"
        f"- Boxes clipped to their picture: {source['clipped_boxes']:,}\n"
    )


def _counts(manifest: dict[str, Any]) -> str:
    rows = [
        [
            split,
            f"{entry['images']:,}",
            f"{entry['expressions']:,}",
            str(count_views(manifest, split)),
            f"{sum(shard['samples'] for shard in entry['shards']):,}",
            f"{len(entry['shards']):,}",
            f"{sum(shard['bytes'] for shard in entry['shards']) / 1e6:,.1f}",
        ]
        for split, entry in manifest["splits"].items()
    ]
    header = ["split", "pictures", "expressions", "views", "samples", "shards", "MB"]
    return "## Counts\n\n" + _table(header, rows)


def _recipe(manifest: dict[str, Any]) -> str:
    recipe = manifest["recipe"]
    text = "## Recipe\n\n" + _table(list(recipe), [[str(value) for value in recipe.values()]])
    train = manifest["splits"].get(TRAIN)
    if not train or not recipe["views"]:
        return text + "\nNo augmented view is stored.\n"
    augmented = train["expressions"] * recipe["views"]
    return text + (
        "\n`crop`, `flip`, `jitter` and `blur` are probabilities. A crop keeps each box whole, a "
        "flip swaps left and right in the sentence, hue never changes, and a sentence is spared a "
        "transform that could make it false. Of the expressions in the augmented views, "
        f"{train['cropped_expressions'] / augmented:.1%} are cropped and "
        f"{train['flipped_expressions'] / augmented:.1%} flipped.\n"
    )


def _histogram(manifest: dict[str, Any]) -> str:
    counts = [entry["box_ratio_counts"] for entry in manifest["splits"].values()]
    totals = [sum(column) for column in zip(*counts, strict=True)]
    rows = [
        [
            f"{low:g} to {high:g}",
            *(f"{split[row]:,}" for split in counts),
            "█" * round(BAR_WIDTH * totals[row] / max(totals)),
        ]
        for row, (low, high) in enumerate(pairwise(manifest["box_ratio_edges"]))
    ]
    return (
        "## Box ratio histogram\n\nExpressions by the share of the original picture that their "
        "box covers.\n\n" + _table(["`box_ratio`", *manifest["splits"], "all"], rows)
    )


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _as_text(text: str) -> str:
    """Words from a source's description, with nothing left that Markdown would act on."""
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))
