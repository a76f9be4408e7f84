"""Scores as a plain table."""

from stages.scoring.metrics import Scores, pooled
from stages.scoring.pretraining import ENCODER_SAW, pretraining_notes

COLUMNS = ("expressions", "excluded", "acc50", "acc70", "acc90", "miou", "acc50_text_blind")


def format_scores(metrics: Scores) -> str:
    rows = [["split", *COLUMNS]]
    rows += [
        [split + "*" * (ENCODER_SAW in scores), *(_cell(scores[key]) for key in COLUMNS)]
        for split, scores in metrics.items()
    ]
    if sum(scores["expressions"] > 0 for scores in metrics.values()) > 1:
        counts = (sum(scores[key] for scores in metrics.values()) for key in COLUMNS[:2])
        means = (pooled(metrics, key) for key in COLUMNS[2:])
        rows.append(["pooled", *map(_cell, (*counts, *means))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]
    return "\n".join([*lines, *(f"* {note}" for note in pretraining_notes(metrics.values()))])


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if isinstance(value, float) else str(value)
