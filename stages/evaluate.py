"""Stage `evaluate`: results/model and the held-out shards in; scores and predictions out."""

from stages.common.errors import run
from stages.common.paths import METRICS, MODEL, SHARDS
from stages.scoring.evaluation import evaluate
from stages.settings.full import load_settings


def main() -> None:
    evaluate(MODEL, SHARDS, load_settings(), METRICS.parent)


if __name__ == "__main__":
    run(main)
