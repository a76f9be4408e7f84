"""Stage `report`: the scores, predictions and model in; figures and one page out."""

from pathlib import Path

from stages.common.errors import run_stage
from stages.reporting.build import build_report
from stages.settings.full import load_settings


def main() -> None:
    settings = load_settings()
    print(f"Wrote {build_report(Path(), settings.mix(), settings.evaluate)}")


if __name__ == "__main__":
    run_stage(main)
