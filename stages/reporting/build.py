"""Puts the report together."""

from pathlib import Path

from model.grounder import Grounder
from pipeline.common.atomic import atomic_folder
from pipeline.shards.manifest import TRAIN, read_manifest
from stages.common.paths import METRICS, MODEL, PREDICTIONS, SHARDS
from stages.reporting import charts
from stages.reporting.examples import map_figures
from stages.reporting.gallery import gallery_data
from stages.reporting.page import render_page
from stages.reporting.published import compare
from stages.reporting.results import Photos, read_splits
from stages.scoring.lines import truth_lines
from stages.settings.full import Evaluate

REPORT = Path("results/report")
PLOTS = Path("results/plots")
TRAINING_PICTURES = 20  # to choose examples from, where nothing was scored


def build_report(workspace: Path, evaluate: Evaluate) -> Path:
    """Write the page, its figures and the files for `dvc plots`; return the page's path."""
    splits = read_splits(workspace / METRICS, workspace / PREDICTIONS)
    scored = [split for split in splits if split.lines]
    source = read_manifest(workspace / SHARDS)["source"]
    grounder = Grounder.from_pretrained(
        workspace / MODEL, precision="fp32", image_size=evaluate.image_size, r=evaluate.r
    )
    photos = Photos(workspace / SHARDS, [split.name for split in scored] or [TRAIN])
    lines = [line for split in scored for line in split.lines] or [
        line for n in photos.ids()[:TRAINING_PICTURES] for line in truth_lines(photos.load(n)[1])
    ]
    maps = map_figures(grounder, photos, lines)
    curves = charts.charts(splits)
    drawn = [charts.draw(chart) for chart in curves] if scored else []
    page = render_page(
        training=grounder.training,
        source=source,
        splits=splits,
        comparison=compare(grounder.training, evaluate, source, splits),
        charts=drawn,
        maps=maps,
        gallery=gallery_data(scored, photos) if scored else None,
    )
    with atomic_folder(workspace / REPORT) as report, atomic_folder(workspace / PLOTS) as plots:
        (report / "figures").mkdir()
        for figure in (*drawn, *maps):
            figure.image.save(report / "figures" / f"{figure.name}.png")
        for chart in curves:
            charts.write_points(chart, plots)
        (report / "index.html").write_text(page, encoding="utf-8", newline="\n")
    return workspace / REPORT / "index.html"
