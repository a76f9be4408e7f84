"""Stage `evaluate`: results/model and the held-out shards in; scores and predictions out."""

from stages.common.errors import run_stage
from stages.common.paths import EXAMPLES, METRICS, MODEL
from stages.scoring.evaluation import evaluate
from stages.scoring.explaining import explain_examples
from stages.scoring.writing import write_results
from stages.settings.full import load_settings


def main() -> None:
    settings = load_settings()
    shards = settings.mix()
    if scored := evaluate(MODEL, shards, settings, keep_features=True):
        write_results(METRICS.parent, scored.metrics, scored.predictions)
        lines = {split: scored.predictions[split] for split in scored.metrics}
        explain_examples(scored.grounder, shards, lines).write(EXAMPLES)


if __name__ == "__main__":
    run_stage(main)
