"""Runs a study from its name to its tables."""

import json
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from pipeline.common.atomic import write_atomically
from pipeline.common.data_config import READY_SHARDS
from stages.common.errors import UsageError
from stages.common.params import PARAMS, flatten, read_yaml, validate
from stages.common.paths import STUDIES
from stages.scoring.pretraining import pretraining_notes
from stages.settings.full import Settings
from stages.tools.activity import STUDY_LOCK
from stages.tools.editing import nest, resolve
from stages.tools.studies.devices import job_environments
from stages.tools.studies.experiments import RUNS, Experiment, Queue, name_experiments
from stages.tools.studies.files import Study, find_study, read_study
from stages.tools.studies.inputs import Inputs
from stages.tools.studies.plan import Plan, plan_study
from stages.tools.studies.recipe import Values
from stages.tools.studies.summary import summarise
from stages.tools.studies.writing import as_csv, as_latex, as_markdown


def run_study(
    name: str, seeds: int, rows: Sequence[str], assignments: Sequence[str], jobs: int, dry: bool
) -> None:
    path, current, inputs = find_study(name), resolve(flatten(read_yaml(PARAMS)), []), Inputs()
    study = read_study(path)
    plan = plan_study(study, current, seeds, rows, assignments)
    experiments = list(name_experiments(path.stem, plan.runs, inputs))
    print(*_notes(plan), sep="\n")
    if dry:
        _list_runs(plan, experiments, current)
        return
    inputs.check_tracked()
    environments = job_environments(jobs, plan.size)
    RUNS.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(STUDY_LOCK, blocking=False):
            queue = Queue(experiments)
            print(f"{len(queue.waiting)} of {len(experiments)} runs to do.", flush=True)
            try:
                queue.run(environments)
            finally:
                _write_tables(path.stem, study, plan, experiments)
    except Timeout:
        raise UsageError("another study is running in this workspace") from None
    if queue.failed:
        logs = "".join(f"\n  {each.name}: {each.reason()}" for each in queue.failed)
        raise UsageError(f"{len(queue.failed)} run(s) failed; the same command retries them:{logs}")


def _list_runs(plan: Plan, experiments: list[Experiment], current: Values) -> None:
    first = plan.runs[0].settings
    keys = [key for key in first if key != "presets"]
    varying = [key for key in keys if any(run.settings[key] != first[key] for run in plan.runs)]
    if shared := [key for key in keys if key not in varying and first[key] != current.get(key)]:
        print(f"Every run changes: {_show(first, shared)}")
    waiting = 0
    for each in experiments:
        settings, done = each.run.settings, each.scores() is not None
        waiting += not done
        own = [key for key in varying if settings[key] != current.get(key) and key != "train.seed"]
        shown = _show(settings, ["train.seed", *own])
        print(f"{'done ' if done else 'to do'}  {each.run.row}: {shown}")
    print(f"{waiting} of {len(experiments)} runs to do.")


def _write_tables(name: str, study: Study, plan: Plan, experiments: list[Experiment]) -> None:
    finished = [(each.run, scores) for each in experiments if (scores := each.scores())]
    if not finished:
        return
    cells, notes = list(summarise(study, plan, finished)), _notes(plan)
    notes += pretraining_notes(split for _, scores in finished for split in scores.values())
    if missing := len(experiments) - len(finished):
        notes.append(f"Incomplete: {missing} of {len(experiments)} runs have no result yet.")
    markdown = as_markdown(name, study, cells, notes)
    write_atomically(STUDIES / f"{name}.md", markdown)
    write_atomically(STUDIES / f"{name}.tex", as_latex(name, study, cells, notes))
    write_atomically(STUDIES / f"{name}.csv", as_csv(study, cells))
    print(f"\n{markdown}\nWrote {STUDIES / name}.md, .tex and .csv.")


def _notes(plan: Plan) -> list[str]:
    settings = plan.runs[0].settings
    datasets = dict.fromkeys(" + ".join(run.settings["data.datasets"]) for run in plan.runs)
    data = ", ".join(datasets) or settings["data.source"]
    data += f" ({_text(settings['data.annotations'])})"
    if settings["data.source"] == READY_SHARDS:  # A URL may be private.
        source = validate(Settings, nest(settings)).mix().source
        data = f"shards of {' + '.join(source['datasets'])}"
    seeds = ", ".join(map(str, sorted({run.seed for run in plan.runs})))
    changes = f", with {_show(plan.changes, list(plan.changes))}" if plan.changes else ""
    unreached = {
        name: "any row" if len(rows) == len(plan.rows) else ", ".join(rows)
        for name, rows in plan.not_carried.items()
    }
    return [
        f"Size {plan.size} (from preset {' '.join(plan.presets)}{changes}).",
        f"Data: {data}. Seeds: {seeds}.",
        *(f"Your {name} does not reach {rows}." for name, rows in unreached.items()),
        *(f"Left out {reason}." for reason in plan.left_out),
    ]


def _show(settings: Values, keys: list[str]) -> str:
    return " ".join(f"{key}={_text(settings[key])}" for key in keys)


def _text(value: object) -> str:
    """Tables get shared, so a path outside the workspace is shown by its last name alone."""
    if not isinstance(value, str):
        return json.dumps(value, separators=(",", ":"))
    return f".../{Path(value).name}" if Path(value).is_absolute() else value
