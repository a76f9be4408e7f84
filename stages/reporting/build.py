"""Puts the report together."""

import json
from pathlib import Path
from typing import Any

from pipeline.common.atomic import atomic_folder
from pipeline.shards.manifest import TRAIN
from pipeline.shards.mix import Mix
from stages.common.params import flatten
from stages.common.paths import EXAMPLES, MODEL
from stages.reporting import charts
from stages.reporting.breakdown import breakdowns, target_thickness
from stages.reporting.diagnosis import diagnose
from stages.reporting.diagnosis.evidence import Run
from stages.reporting.examples import map_figures
from stages.reporting.gallery import gallery_data
from stages.reporting.mistakes import MOST_LISTED, likely_mistakes, mistakes_csv
from stages.reporting.outcomes import with_boxes
from stages.reporting.page import render_page
from stages.reporting.papers import read_papers
from stages.reporting.published import compare
from stages.reporting.results import read_results
from stages.scoring.examples import read_examples
from stages.scoring.photos import Photos
from stages.settings.full import Evaluate

REPORT = Path("results/report")
PLOTS = Path("results/plots")


def build_report(workspace: Path, shards: Mix, evaluate: Evaluate) -> Path:
    """Write the page, its figures and the files for `dvc plots`; return the page's path."""
    results = read_results(workspace)
    splits, boxed = results.splits, with_boxes(results.lines)
    source = shards.source
    training = json.loads((workspace / MODEL / "training.json").read_bytes())
    examples = read_examples(workspace / EXAMPLES)
    framing, is_calibrated = examples.framing, examples.is_calibrated
    scored = {split.name: split.lines for split in splits if split.lines}
    advising = results.without_test()
    checked = {split.name: [*split.lines, *split.false_matches] for split in advising.splits}
    checked = checked | {TRAIN: results.training_lines} if is_calibrated else {}
    is_exhaustive = bool(examples.has_classes and source.get("exhaustive"))
    mistakes = likely_mistakes(checked, every_match=is_exhaustive)
    listed = mistakes[:MOST_LISTED]
    # Opening training shards that have no index reads them all, so it waits for a reason.
    needs_training = any(mistake.split == TRAIN for mistake in listed)
    opened = [TRAIN, *scored] if needs_training else list(scored)
    photos = Photos(shards, opened)
    tables = breakdowns(results.lines, target_thickness(results.lines, framing))
    thickness = target_thickness(advising.lines, framing)
    run = Run(
        results=advising,
        breakdowns=breakdowns(advising.lines, thickness),
        thickness=thickness,
        pictures={split.name: split.pictures for split in splits},
        truncated=training.get("truncated", 0) + sum("truncated" in e for e in advising.lines),
        mistakes=len(mistakes),
        settings=flatten(training["settings"]),
        image_size=framing.image_size,
        patch=framing.patch,
        source=source["source"],
    )
    curves = charts.charts(splits)
    figures = {
        "training_charts": list(map(charts.draw, charts.training_charts(results))),
        "charts": list(map(charts.draw, curves)) if boxed else [],
        "maps": map_figures(examples),
    }
    page = render_page(
        splits,
        training=training,
        source=source,
        image_size=framing.image_size,
        is_calibrated=is_calibrated,
        findings=diagnose(run),
        breakdowns=tables,
        mistakes=len(mistakes),
        checked=(len(advising.lines), len(results.training_lines)),
        comparison=None if _is_own(source) else compare(training, evaluate, source, splits),
        gallery=gallery_data(splits, tables, listed, photos, source) if scored else None,
        **figures,
    )
    with atomic_folder(workspace / REPORT) as report, atomic_folder(workspace / PLOTS) as plots:
        (report / "figures").mkdir()
        for figure in (figure for each in figures.values() for figure in each):
            figure.image.save(report / "figures" / f"{figure.name}.png", compress_level=1)
        for chart in curves:
            charts.write_points(chart, plots)
        # With a byte-order mark, or Excel garbles the phrases.
        (report / "mistakes.csv").write_text(mistakes_csv(mistakes), "utf-8-sig", newline="\n")
        (report / "index.html").write_text(page, encoding="utf-8", newline="\n")
    return workspace / REPORT / "index.html"


def _is_own(source: dict[str, Any]) -> bool:
    """Whether the data is the user's, on which departures from a paper mean nothing."""
    published = {split.rpartition("-")[0] for split in read_papers()["splits"]}
    return source["source"] != "demo" and published.isdisjoint(source["datasets"])
