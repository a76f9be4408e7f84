"""The report's page for another model, with the parts that its answers alone can fill."""

from collections.abc import Mapping

from pipeline.shards.mix import Mix
from stages.reporting import charts
from stages.reporting.breakdown import breakdowns, target_thickness
from stages.reporting.gallery import gallery_data
from stages.reporting.page import render_page
from stages.reporting.results import Split
from stages.reporting.statistics import intervals
from stages.scoring.lines import Line
from stages.scoring.metrics import Scores
from stages.scoring.photos import Photos


def render_answers(
    files: list[str], metrics: Scores, predictions: Mapping[str, list[Line]], shards: Mix
) -> str:
    splits = [Split(name, metrics[name], own, intervals(own)) for name, own in predictions.items()]
    lines = [line for split in splits for line in split.lines]
    tables = breakdowns(lines, target_thickness(lines, None))
    source = shards.source
    return render_page(
        splits,
        files=files,
        source=source,
        breakdowns=tables,
        gallery=gallery_data(splits, tables, [], Photos(shards, list(predictions)), source),
        charts=[charts.draw(charts.accuracy_chart(splits))],
        **dict.fromkeys(("training", "training_charts", "mistakes", "comparison")),
    )
