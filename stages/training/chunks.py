"""Cuts a pass into chunks that a small GPU can hold one at a time."""

from dataclasses import replace

from stages.training.batches import Pass
from stages.training.plan import divide


def split_pass(whole: Pass, chunks: int) -> list[Pass]:
    """Each chunk keeps the whole pass's `counts`."""
    if chunks == 1:
        return [whole]
    return [_rows(whole, rows) for rows in divide(range(len(whole.box_ratio)), chunks) if rows]


def _rows(whole: Pass, rows: range) -> Pass:
    batch, cut = whole.batch, slice(rows.start, rows.stop)
    owners = batch.owners[cut]
    first, last = min(owners), max(owners)
    batch = replace(
        batch,
        pictures=batch.pictures[first : last + 1],
        owners=[owner - first for owner in owners],
        token_ids=batch.token_ids[cut],
        token_valid=batch.token_valid[cut],
    )
    return replace(
        whole, batch=batch, target_xyxy=whole.target_xyxy[cut], box_ratio=whole.box_ratio[cut]
    )
