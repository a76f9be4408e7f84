"""Turns running out of memory into a message that says what to set."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from stages.common.errors import UsageError

TRAINING_ADVICE = (
    "To train in less, set train.gradient_checkpointing=true, then raise train.accumulation "
    "(both keep the batch), or lower run.workers or model.image_size. "
    "train.resume_from keeps the work done so far."
)
SCORING_ADVICE = (
    "To score in less, close other programs on the device, set evaluate.precision=bf16, "
    "or lower run.workers or evaluate.image_size."
)
# Only CUDA's allocator has an exception class. The CPU's, MPS, cuBLAS and the loader have words.
SIGNS = re.compile(
    "out of memory|can't allocate memory|not enough memory|ALLOC_FAILED|killed by signal: Killed"
)


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, RuntimeError) and SIGNS.search(str(error)):
        return True
    cause = error.__cause__
    return isinstance(error, MemoryError) or (cause is not None and is_out_of_memory(cause))


@contextmanager
def advising_on_memory(advice: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise UsageError(f"out of memory. {advice}") from None
        raise
