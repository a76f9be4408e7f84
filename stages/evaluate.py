"""Stage `evaluate`: results/model and the held-out shards in; scores and predictions out."""

from stages.common.errors import run_stage
from stages.common.paths import METRICS, MODEL
from stages.scoring.evaluation import evaluate, write_results
from stages.settings.full import load_settings


def main() -> None:
    settings = load_settings()
    if scored := evaluate(MODEL, settings.mix(), settings):
        write_results(METRICS.parent, *scored)


if __name__ == "__main__":
    run_stage(main)
