"""Scores as a plain table."""

from typing import Any

COLUMNS = ("expressions", "excluded", "acc50", "acc70", "acc90", "miou", "acc50_text_blind")


def format_scores(metrics: dict[str, dict[str, Any]]) -> str:
    rows = [["split", *COLUMNS]]
    rows += [[split, *(_cell(scores[key]) for key in COLUMNS)] for split, scores in metrics.items()]
    scored = [scores for scores in metrics.values() if scores["expressions"]]
    if len(scored) > 1:
        count = sum(scores["expressions"] for scores in scored)
        means = (sum(s[key] * s["expressions"] for s in scored) / count for key in COLUMNS[2:])
        excluded = sum(scores["excluded"] for scores in metrics.values())
        rows.append(["pooled", *map(_cell, (count, excluded, *means))])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    )


def _cell(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.1f}" if isinstance(value, float) else str(value)
