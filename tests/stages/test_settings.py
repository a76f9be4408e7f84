"""Settings, presets and workspaces."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from dvc.utils.hydra import apply_overrides
from models import settings_for
from workspaces import ROOT, call

from stages.common.errors import UsageError
from stages.common.params import PARAMS, flatten, read_yaml
from stages.presets.library import expand, preset_files, preset_size
from stages.settings.full import load_settings
from stages.tools.editing import FIELDS, edit_params, resolve


@pytest.fixture
def fresh(tmp_path):
    call(tmp_path, "tobvg", "init", "new")
    return tmp_path / "new"


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("  epochs:", "  epoch:", "train.epoch is not a setting; did you mean train.epochs"),
        ("gate: supervised", "gate: normalized", "model.tob.gate: .* did you mean normalised"),
        ("host: tob", "host: TOB", "model.host: .* did you mean tob"),
        (r"datasets: \[\]", "datasets: [RefCOCO+]", r"data.datasets: .* did you mean refcoco\+"),
        ("alpha: 0.5", "alpha: 3", "model.tob.alpha: 3 is not valid"),
        ("alpha: 0.5", "alpha: .nan", "model.tob.alpha: nan"),
        (r"  epochs: \d+", "  epochs: true", "train.epochs: True is not valid"),
        ("source: demo", "source: refer", "data.datasets is empty"),
        ("max_side: 2048", "max_side: 32", r"model.image_size \(64\) is over shards.max_side"),
        ("loss:", "loss: [", "not valid YAML"),
    ],
)
def test_a_bad_setting_names_itself(fresh, pattern, replacement, message):
    path = fresh / "params.yaml"
    path.write_text(re.sub(pattern, replacement, path.read_text(), count=1))
    with pytest.raises(UsageError, match=message):
        load_settings(path)


@pytest.mark.slow
def test_a_typo_in_any_section_stops_the_first_stage(fresh):
    path = fresh / "params.yaml"
    path.write_text(path.read_text().replace("  lr:", "  rl:"))
    assert "train.rl is not a setting" in call(fresh, "dvc", "repro", ok=False).stdout
    assert not (fresh / ".derived/refs").exists()


@pytest.mark.parametrize("name", preset_files())
def test_every_preset_is_valid_alone_and_under_paper(name):
    assert settings_for(name).model.host
    assert settings_for(name, "paper").model.padding != "drop"


def test_a_model_preset_undoes_any_other():
    files = preset_files()
    owned = [set(expand(name, {})) for name in files if files[name].parent.name == "models"]
    assert all(keys == owned[0] for keys in owned)


def test_no_model_preset_crops_or_flips_custom_data():
    for name in (name for name, file in preset_files().items() if file.parent.name != "data"):
        for order in (("custom", name), (name, "custom")):
            settings = settings_for(*order)
            assert settings.shards.crop is None and not settings.shards.flip


@pytest.mark.skipif(not os.environ.get("CI"), reason="a working checkout may hold other settings")
def test_the_shipped_settings_are_the_demo():
    shipped = flatten(read_yaml(ROOT / "params.yaml"))
    assert resolve(shipped, ["demo", "tob-demo"]) == shipped


def test_the_shipped_file_has_every_key():
    assert set(flatten(read_yaml(ROOT / "params.yaml"))) == set(FIELDS)


def test_the_record_of_presets_follows_what_is_in_force():
    values = flatten(read_yaml(ROOT / "params.yaml"))
    for names, recorded in (
        (["tob", "paper", "RefCOCO"], ["refcoco", "tob", "paper"]),
        (["mixed"], ["mixed", "tob", "paper"]),
        (["small"], ["mixed", "small"]),
    ):
        values = resolve(values, names)
        assert values["presets"] == recorded
    assert [preset_size(n) for n in ("qrnet-tiny", "small", "qrnet")] == ["tiny", "small", "full"]


def test_preset_keeps_comments_other_keys_and_the_old_file(fresh):
    path = fresh / "params.yaml"
    call(fresh, "tobvg", "preset", "--set", "train.seed=7")
    before = path.read_text()
    said = call(fresh, "tobvg", "preset", "refcocog", "tob", "--set", "train.lr=1e-05").stdout
    assert "model.image_size: 64 -> 518" in said
    assert (fresh / "params.yaml.2.bak").read_text() == before
    assert re.findall("#.*", path.read_text()) == re.findall("#.*", before)
    settings = load_settings(path)
    assert (settings.train.seed, settings.train.lr) == (7, 1e-5)
    assert settings.data.datasets == ["refcocog"] and not settings.loss.attbalance.enabled
    assert "tob-attbalance" in call(fresh, "tobvg", "preset").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smal"], "did you mean small"),
        (["small", "--set", "train.lrr=1"], "did you mean train.lr?"),
        (["--set", "train.lr=-1"], "train.lr: -1"),
        (["--set", "data.images=nowhere"], "'nowhere' does not exist"),
        (["--set", "train.lr"], "KEY=VALUE"),
    ],
)
def test_a_refused_preset_changes_nothing(fresh, arguments, message):
    assert message in call(fresh, "tobvg", "preset", *arguments, ok=False).stdout
    assert not call(fresh, "git", "status", "--short").stdout


def test_a_users_data_inside_the_workspace_is_relative_and_kept_out_of_git(fresh):
    photos = fresh / "my [new] photos"
    photos.mkdir()
    (photos / "a.avif").touch()
    (fresh / "labels.csv").touch()
    paths = ("--set=data.annotations=labels.csv", f"--set=data.images={photos.name}")
    call(fresh, "tobvg", "preset", "custom", *paths)
    assert load_settings(fresh / "params.yaml").data.images == Path(photos.name)
    assert "??" not in call(fresh, "git", "status", "--short").stdout


def test_init_makes_a_committed_workspace_and_overwrites_nothing(fresh):
    assert not call(fresh, "git", "status", "--short").stdout
    assert call(fresh, "dvc", "config", "core.analytics").stdout.strip() == "false"
    assert (fresh / ".dvc/config").read_text().split() == (ROOT / ".dvc/config").read_text().split()
    assert "already exists" in call(fresh.parent, "tobvg", "init", "new", ok=False).stdout


def test_a_workspace_uses_its_own_presets(fresh):
    Path(fresh, "stages/presets/modifiers/mine.yaml").write_text(
        "about: mine\ntrain: {epochs: 77}\n"
    )
    assert "-> 77" in call(fresh, "tobvg", "preset", "mine").stdout


def test_a_reader_that_stops_early_is_no_error(fresh):
    assert call(fresh, "sh", "-c", "tobvg preset | true", PYTHONUNBUFFERED="1").stdout == ""


def test_a_models_number_of_views_holds_in_any_order_and_leaves_with_it():
    values = resolve(flatten(read_yaml(ROOT / "params.yaml")), ["small"])
    views = [values["shards.views"]]
    for preset in ("mixed", "tob-attbalance"):
        values = resolve(values, [preset])
        views.append(values["shards.views"])
    assert views == [0, 0, 8]


def after(*steps):
    """The settings after each `tobvg preset` in turn."""
    values = flatten(read_yaml(ROOT / "params.yaml"))
    for step in steps:
        words = step.split()
        values = resolve(values, [w for w in words if "=" not in w], [w for w in words if "=" in w])
    return values


@pytest.mark.parametrize(
    ("preset", "change", "reader"),
    [
        ("tob", "model.encoder_layers=3", "transvg, vltvg"),
        ("tob", "model.distillation=true", "simvg"),
        ("tob", "train.absences=0.1", "small"),
        ("small", "model.heads=4", "clipvg, qrnet"),
        ("small", "model.box_prior=attention", "clipvg"),
        ("tob-voting", "model.stages=2", "clipvg"),
        ("simvg", "model.frozen_text=true", "clipvg"),
    ],
)
def test_a_setting_that_the_host_does_not_read_is_refused(preset, change, reader):
    with pytest.raises(UsageError, match=f"{change.partition('=')[0]} is .*reads it: {reader}"):
        after(f"{preset} {change}")


def test_a_change_of_host_leaves_no_unread_value_and_a_method_that_is_off_keeps_its_keys():
    assert after("tob-demo", "model.host=transvg")["model.fusion_layers"] == 3
    assert after("baseline model.tob.r=7 loss.attbalance.layers=2")["model.tob.r"] == 7


def test_a_data_preset_keeps_local_copies_that_serve_it(tmp_path):
    for name in ("refer/refcoco/refs(unc).p", "refer/refcocog/refs(umd).p", "photos/a.jpg"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    own = [str(tmp_path / "refer"), str(tmp_path / "photos")]

    def paths(preset):
        values = after("refcoco data.annotations={} data.images={}".format(*own), preset)
        return [values["data.annotations"], values["data.images"]]

    assert paths("refcoco") == paths("refcocog") == own
    assert paths("refcoco+") == ["pipeline/sources/refer.yaml", own[1]]
    assert not set(own) & {*paths("flickr30k"), *paths("demo")}


def test_a_stage_takes_help_for_help():
    assert "usage:" in call(ROOT, sys.executable, "-m", "stages.shard", "--help").stdout


def test_presets_apply_to_a_file_that_an_experiment_has_rewritten(tmp_path):
    path = Path(shutil.copy(ROOT / PARAMS, tmp_path))
    apply_overrides(path, ["evaluate.r=0"])
    for presets in (["refcoco", "tob-attbalance"], ["demo", "tob-tiny"]):
        values = resolve(flatten(read_yaml(path)), presets, ["train.betas=0.8,0.9"])
        edit_params(path, values)
        assert flatten(read_yaml(path)) == values
    assert "# AdamW's betas." in path.read_text()
