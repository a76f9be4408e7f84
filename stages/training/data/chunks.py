"""Cuts a pass into chunks that a small GPU can hold one at a time."""

import torch

from model.host import Host
from model.inputs import Batch
from model.layout import lay_out
from model.objective import TrueBoxes
from stages.training.data.batches import Pass
from stages.training.data.plan import divide


def split_pass(whole: Pass, chunks: int, host: Host) -> list[Pass]:
    """Each chunk keeps the whole pass's `counts`, and takes a share of its absences."""
    if chunks == 1:
        return [whole]
    count = len(whole.box_ratio)
    chunks = min(chunks, count)
    absences = divide(range(count, len(whole.batch.owners)), chunks)
    parts = zip(divide(range(count), chunks), absences, strict=True)
    return [_rows(host, whole, list(boxed), [*boxed, *absent]) for boxed, absent in parts]


def _rows(host: Host, whole: Pass, boxed: list[int], rows: list[int]) -> Pass:
    batch, truth = whole.batch, whole.true_boxes
    pictures = sorted({batch.owners[row] for row in rows})
    owners = [pictures.index(batch.owners[row]) for row in rows]
    own = [batch.pictures[n] for n in pictures]
    layout = lay_out(host.config, host.patch, [each.frame for each in own]).map(torch.from_numpy)
    words = batch.token_ids[rows], batch.token_valid[rows]
    batch = Batch(own, owners, *words, torch.tensor(owners), layout)
    truth = truth and TrueBoxes(truth.xyxy[rows], truth.valid[rows])
    objects = [whole.objects[n] for n in pictures if whole.objects]
    return Pass(
        batch, whole.target_xyxy[boxed], whole.box_ratio[boxed], whole.counts, truth, objects
    )
