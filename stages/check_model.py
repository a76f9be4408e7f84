"""Stage `check_model`: stops at a bad model or training setting, before any output is replaced."""

from pathlib import Path

from stages.common.data_space import estimate_data_space
from stages.common.errors import run_stage
from stages.common.importing import without_collecting
from stages.common.inputs import link_inputs
from stages.common.release import note_if_behind
from stages.settings.full import load_settings

with without_collecting():
    from stages.training.checkpoints.continuing import check_resume_from, has_started
    from stages.training.logging.trackers import check_trackers
    from stages.training.preflight.forecast import (
        forecast_device,
        forecast_encoders,
        forecast_storage,
    )
    from stages.training.preflight.held_out_only import check_has_model_to_score
    from stages.training.preflight.shards import check_shards
    from stages.training.setup import check_model
    from stages.training.validation.selection import check_select_on


def main() -> None:
    note_if_behind(Path())
    settings = load_settings()
    link_inputs(settings.model_files(), "model-probe")
    if settings.data.brings_shards:
        check_shards(settings)
    else:
        check_select_on(settings.train.select_on, settings.data)
    check_trackers(settings.run.trackers)
    data = estimate_data_space(settings)
    if data and data.footprint.held_out_pictures and not data.footprint.training_pictures:
        check_has_model_to_score(settings)  # now, before DVC deletes results/model
    started = has_started(settings)
    forecast_device(settings, started)
    if settings.train.resume_from and not started:
        check_resume_from(settings, settings.train.resume_from)
    forecast_encoders(settings)
    forecast_storage(settings, check_model(settings), data, started)


if __name__ == "__main__":
    run_stage(main)
