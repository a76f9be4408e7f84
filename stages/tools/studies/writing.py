"""A study's results as Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from stages.tools.studies.files import Study
from stages.tools.studies.summary import Cell

CSV_HEADER = ("row", "metric", "split", "mean", "spread", "seeds", "values", "paper", "source")


def as_markdown(name: str, study: Study, cells: list[Cell], notes: Sequence[str]) -> str:
    parts = [f"# {_escape_markdown(name)}: {_escape_markdown(study.about)}"]
    for metric in study.metrics:
        if own := [cell for cell in cells if cell.metric == metric]:
            parts += [f"## {metric}", _table(own)]
    legend = ["Per cent: the mean ± the standard deviation over seeds."]
    if any(cell.paper is not None for cell in cells):
        legend.append(
            f"Columns marked paper's are copied from the {study.source}, and were not measured "
            "here. They compare only with a full-size run on the whole official dataset."
        )
    parts.append("\n".join(f"- {_escape_markdown(note)}" for note in (*legend, *notes)))
    return "\n\n".join(parts) + "\n"


def as_csv(study: Study, cells: list[Cell]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(CSV_HEADER)
    for cell in cells:
        ours = [None if value is None else round(value, 2) for value in (cell.mean, cell.spread)]
        values = " ".join(f"{value:.2f}" for value in cell.values)
        source = "" if cell.paper is None else study.source
        fields = (cell.row, cell.metric, cell.split, *ours, len(cell.values), values)
        writer.writerow(map(_escape_formula, (*fields, cell.paper, source)))
    return text.getvalue()


def _table(cells: list[Cell]) -> str:
    ours = list(dict.fromkeys(cell.split for cell in cells if cell.values))
    theirs = list(dict.fromkeys(cell.split for cell in cells if cell.paper is not None))
    header = ["row", "seeds", *ours, *(f"paper's {split}" for split in theirs)]
    lines = [_line(header), _line(["---", *["---:"] * (len(header) - 1)])]
    for row in dict.fromkeys(cell.row for cell in cells):
        own = {cell.split: cell for cell in cells if cell.row == row}
        seeds = sorted({len(cell.values) for cell in own.values() if cell.values} or {0})
        measured = [_measured(own[split]) for split in ours]
        published = [own[split].paper if split in own else None for split in theirs]
        figures = ["-" if value is None else f"{value:.2f}" for value in published]
        lines.append(_line([row, " or ".join(map(str, seeds)), *measured, *figures]))
    return "\n".join(lines)


def _measured(cell: Cell) -> str:
    if cell.mean is None:
        return "-"
    return f"{cell.mean:.1f}" + ("" if cell.spread is None else f" ± {cell.spread:.1f}")


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\|<*`\[])", r"\\\1", " ".join(text.split()))


def _escape_formula(value: object) -> object:
    """A spreadsheet would run a row named "+ RAC"."""
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]", value) else value
