"""Stage `check_model`: stops at a bad model or training setting, before any output is replaced."""

from stages.common.errors import run
from stages.common.inputs import link_inputs
from stages.settings.full import load_settings
from stages.training.preflight import check_resume_from, has_started
from stages.training.selection import check_select_on
from stages.training.setup import check_model


def main() -> None:
    settings = load_settings()
    link_inputs(settings.model_files(), "model-probe")
    check_select_on(settings.train.select_on, settings.data)
    if settings.train.resume_from and not has_started(settings):
        check_resume_from(settings, settings.train.resume_from)
    check_model(settings)


if __name__ == "__main__":
    run(main)
