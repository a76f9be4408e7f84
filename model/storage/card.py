"""The model card, which the Hugging Face hub shows as a model's page."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..encoders import is_pretrained
from ..host import Host
from ..shared import CARD, as_text, table

VAL_SCORES = "val_acc50"  # in the training record, by split
OURS = "<!-- Written by tobvg. Delete this line to keep your edits when a model is saved here. -->"
_HEAD = f"""\
---
library_name: tobvg
pipeline_tag: zero-shot-object-detection
tags:
- visual-grounding
---
{OURS}

# A visual grounding model

Given a picture and a phrase, it finds the box.

```python
from tobvg.model import Grounder

grounder = Grounder.from_pretrained("OWNER/NAME")  # or this folder
[found] = grounder.predict("photo.jpg", "the phrase")
print(found.bbox_xyxy, found.score)
```
"""


def write_card(
    folder: Path, host: Host, settings: dict[str, Any], training: dict[str, Any], has_code: bool
) -> None:
    """`settings` hold no path. A README that the user wrote is left alone."""
    path = folder / CARD
    if path.exists() and OURS.encode() not in path.read_bytes():
        return
    parts = [_HEAD]
    if has_code:
        parts.append("It needs `trust_remote_code=True`, which runs the code in `code/`.\n")
    for title, facts in (("Data", _data(training)), ("Encoders", _encoders(host, settings))):
        parts += [f"## {title}\n", "".join(f"- {as_text(fact)}\n" for fact in facts)]
    if scores := training.get(VAL_SCORES):
        rows = [[as_text(split), f"{score:.1f}"] for split, score in scores.items()]
        note = "These splits may have chosen the epoch, so their scores can be optimistic.\n"
        parts += ["## Validation scores\n", table(["split", "Acc@0.5"], rows), note]
    path.write_text("\n".join(parts), encoding="utf-8")


def _data(training: dict[str, Any]) -> Iterator[str]:
    history = [entry["datasets"] for entry in training.get("pictures", [])]
    if imported := training.get("imported"):
        yield "Imported from {file}, which its authors trained on {dataset}.".format(**imported)
        yield "Licence: the terms of that checkpoint and of that dataset apply."
    elif "shards" in training:
        source = training["shards"]["source"]
        datasets = ", ".join(source["datasets"])
        yield f"Trained on {training['expressions']:,} expressions of {datasets}."
        yield f"Credit: {source['credit']}"
        yield f"The data's licence: {source['licence']}"
        names = dict.fromkeys(name for each in history for name in each)
        if earlier := [name for name in names if name not in source["datasets"]]:
            yield f"Earlier training used {', '.join(earlier)}, whose terms also apply."
    else:
        yield "No training by tobvg is on record."


def _encoders(host: Host, settings: dict[str, Any]) -> Iterator[str]:
    yield f"The host is {settings['host']}, at {settings['image_size']} px."
    for role in host.encoders():
        start = (
            "pretrained" if is_pretrained(settings[role]) else "no pretrained weights of its own"
        )
        yield f"The {role.replace('_', ' ')} is {settings[role]} ({start})."
    if weights := settings.get("vision_weights"):
        yield f"Pretrained weights were loaded from {weights}."
    if sets := host.pretraining_sets():
        yield (
            f"The pretrained weights have seen {' and '.join(sets)} with labels, and so may have "
            "seen held-out photos of RefCOCO, RefCOCO+ and RefCOCOg."
        )
    yield "For all that a pretrained encoder has seen, and for its licence, see its own card."
