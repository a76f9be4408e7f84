"""Stage `check_model`: stops at a bad model or training setting, before any output is replaced."""

from stages.common.errors import run
from stages.common.inputs import link_inputs
from stages.settings.full import load_settings
from stages.training.setup import check_model


def main() -> None:
    settings = load_settings()
    link_inputs(settings.model_files(), "model-probe")
    check_model(settings)


if __name__ == "__main__":
    run(main)
