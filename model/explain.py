"""What a model attended to and what it merged, as arrays that lie over the picture."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from . import boxes
from .coverage import Coverage
from .explanation import Explanation, MergeMaps
from .host import HostOutput, Merge
from .inputs import Frame
from .methods.attbalance import attention_log_probabilities
from .prediction.pictures import PictureSource

if TYPE_CHECKING:
    from .prediction.grounder import Grounder

Region = tuple[slice, slice]


def explain(
    grounder: "Grounder", image: PictureSource, phrases: str | Sequence[str]
) -> list[Explanation]:
    """The box and the maps of each phrase."""
    texts = [phrases] if isinstance(phrases, str) else list(phrases)
    grounder.check(texts)
    seen, found = grounder.see(image), {}
    for answers in grounder.passes([(seen, texts)] if texts else []):
        output, frame = answers.output, seen.prepared.frame
        findings = answers.findings([seen.size] * len(answers.rows))
        for row, (_, n) in enumerate(answers.rows):
            found[n] = Explanation(
                texts[n],
                grounder.conclude(texts[n], findings[row]).bbox_xyxy,
                attention_maps(output, row, frame),
                [merge_maps(merge, row, frame) for merge in output.merges],
            )
    return [found[n] for n in range(len(texts))]


def attention_maps(output: HostOutput, row: int, frame: Frame) -> np.ndarray:
    """Each token's attention is spread evenly over its pixels, and levels add up."""
    coverage = output.coverage
    logits = output.attention_logits[:, row : row + 1].detach()
    shares = attention_log_probabilities(logits, coverage.valid[row : row + 1]).exp()[:, 0]
    pixels = coverage.token_area[row] * frame.canvas_width * frame.canvas_height
    density = _array(shares / pixels.clamp_min(1))
    maps = np.zeros((frame.height, frame.width, len(density)), np.float32)
    for region, token in _patches(coverage, row, frame):
        maps[region] += density[:, token]
    return maps.transpose(2, 0, 1)


def merge_maps(merge: Merge, row: int, frame: Frame) -> MergeMaps:
    tokens, patches = _token_map(merge.after, row, frame)
    weights = None
    if merge.weights is not None:
        weights = _array(merge.weights[row].float())[_token_map(merge.before, row, frame)[0]]
    before, after = (int(each.valid[row].sum()) for each in (merge.before, merge.after))
    return MergeMaps(merge.layer, tokens, patches[tokens], weights, before, after)


def _token_map(coverage: Coverage, row: int, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's token, and each token's number of patches."""
    tokens = np.zeros((frame.height, frame.width), np.int32)
    patches = np.zeros(coverage.length, np.int32)
    for region, token in _patches(coverage, row, frame):
        tokens[region] = token
        patches[token] += 1
    return tokens, patches


def _patches(coverage: Coverage, row: int, frame: Frame) -> Iterator[tuple[Region, int]]:
    """Each real patch's pixels and token. The finest come last, so they are painted on top."""
    xyxy = coverage.patch_boxes[row]
    edges = np.rint(_array(frame.to_picture(xyxy)) * ((frame.width, frame.height) * 2))
    area, tokens = _array(boxes.area(xyxy)), coverage.patch_tokens[row].tolist()
    for patch in np.argsort(-area, kind="stable")[: np.count_nonzero(area)]:
        x1, y1, x2, y2 = map(int, edges[patch])
        yield (slice(y1, y2), slice(x1, x2)), tokens[patch]


def _array(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()
