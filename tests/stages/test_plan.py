"""Which expressions each step and process gets."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
from models import settings_for

from pipeline.shards.catalog import EXPRESSION, SAMPLE, Catalog
from stages.training.data.absences import plan_absences
from stages.training.data.plan import divide, labelled_rows, plan_epoch
from stages.training.schedule import Position, Schedule, rate_factor


@pytest.fixture(scope="module")
def catalog():
    rng = np.random.default_rng(0)
    samples = np.zeros(400, SAMPLE)
    samples["width"], samples["height"] = 640, rng.choice([240, 360, 427, 480, 640], 400)
    owners = np.repeat(np.arange(400), rng.integers(1, 12, 400))
    expressions = np.zeros(len(owners), EXPRESSION)
    expressions["sample"], expressions["object"] = owners, owners * 2 + np.arange(len(owners)) % 2
    samples["shard"] = np.arange(400) // 50
    return Catalog([SimpleNamespace(weight=1)], (), samples, expressions, expressions[:0])


def plan_for(catalog, epoch=0, **changes):
    changes = {f"train__{key}": value for key, value in ({"batch_size": 16} | changes).items()}
    return plan_epoch(catalog, settings_for(**changes), epoch, patch=8)


@pytest.mark.parametrize("processes", [1, 2, 3, 40])
@pytest.mark.parametrize("together", [1, 4])
def test_processes_read_each_expression_once_between_them(catalog, together, processes):
    plan = plan_for(catalog, expressions_per_image=together)
    shares = [s for step in range(plan.steps) for s in divide(plan.positions(step), processes)]
    assert len(shares) == plan.steps * processes
    read = [plan.rows[position] for share in shares for position in share]
    assert sorted(read) == list(range(len(catalog.expressions)))
    assert np.bincount(plan.groups).max() == together
    for group in (0, 7, 99):
        assert len(set(catalog.expressions["sample"][plan.rows[plan.groups == group]])) == 1


def test_the_order_follows_the_seed_and_epoch_and_parts_a_pictures_expressions(catalog):
    first = plan_for(catalog, expressions_per_image=1).rows
    assert (first == plan_for(catalog, expressions_per_image=1).rows).all()
    assert (first != plan_for(catalog, 1, expressions_per_image=1).rows).mean() > 0.9
    assert (first != plan_for(catalog, seed=1, expressions_per_image=1).rows).mean() > 0.9
    assert np.mean([a == b for a, b in pairwise(catalog.expressions["sample"][first])]) < 0.05


def test_steps_hold_little_padding(catalog):
    plan = plan_for(catalog, expressions_per_image=1)
    heights = catalog.samples["height"][catalog.expressions["sample"][plan.rows]]
    steps = [heights[list(plan.positions(step))] for step in range(plan.steps)]
    assert sum(step.max() * len(step) for step in steps) < 1.04 * heights.sum()


def test_a_label_fraction_is_a_seeded_nested_choice_of_whole_objects(catalog):
    objects = catalog.expressions["object"]
    tenth, half = (labelled_rows(catalog, fraction, 0) for fraction in (0.1, 0.5))
    assert set(tenth) < set(half)
    assert len(set(objects[tenth])) == round(0.1 * len(set(objects)))
    assert np.isin(objects, objects[tenth]).sum() == len(tenth)
    assert set(labelled_rows(catalog, 0.1, 1)) != set(tenth)
    assert sorted(plan_for(catalog, 3, label_fraction=0.1).rows) == list(tenth)


def test_the_papers_rate_drops_after_epoch_60_of_90():
    train, epoch = settings_for("tob-attbalance").train, 3770
    factors = [rate_factor(train, step, 90 * epoch) for step in (0, 60 * epoch - 1, 60 * epoch)]
    assert factors == [1, 1, 0.1]
    assert (train.lr, train.lr_pretrained, train.weight_decay) == (1e-4, 1e-5, 1e-4)


def test_the_other_hosts_schedules():
    def factors(preset, epochs, *datasets):
        train = settings_for(*datasets, preset).train
        return [rate_factor(train, 100 * epoch, 100 * train.epochs) for epoch in epochs]

    assert factors("qrnet", (59, 60, 120)) == pytest.approx([1, 0.1, 0.01])
    assert factors("qrnet", (119, 120, 179), "refcoco+") == pytest.approx([1, 0.1, 0.1])
    assert factors("transvg-r101", (119, 120), "refcoco+") == pytest.approx([1, 0.1])
    assert factors("clipvg", (0, 55)) == pytest.approx([1, 0.5])
    assert factors("simvg", (1, 3, 25)) == pytest.approx([1 / 3, 1, 0.1], abs=0.01)


@pytest.mark.parametrize(
    ("epoch_steps", "schedule"), [(10, (30, 10)), (42, (13, 4)), (257, (2, 1)), (2570, (1, 1))]
)
def test_more_labels_mean_fewer_epochs_and_never_less_than_one(epoch_steps, schedule):
    train = settings_for(train__epochs=30, train__validate_every=10, train__max_steps=550).train
    found = Schedule.of(train, epoch_steps * train.batch_size, Position())
    assert (found.epochs, found.validate_every) == schedule
    assert Schedule.of(train, epoch_steps * 40, Position(past_max_steps=True)).epochs == 30


def two_sets(catalog, weights):
    """Sets of 30 shards and of 10."""
    samples = catalog.samples.copy()
    samples["shard"] = np.arange(400) // 10
    samples["set"] = samples["shard"] >= 30
    return replace(catalog, sets=[SimpleNamespace(weight=w) for w in weights], samples=samples)


def test_each_set_lasts_the_epoch_and_has_few_shards_in_use_at_once(catalog):
    catalog = two_sets(catalog, (1, 2.5))
    plan = plan_for(catalog, shuffle_window=4, expressions_per_image=3)
    sets, times = catalog.samples_of(plan.rows, "set"), np.bincount(plan.rows)
    is_second = catalog.samples_of(np.arange(len(times)), "set") == 1
    assert set(times[~is_second]) == {1} and set(times[is_second]) == {2, 3}
    assert all(abs(part.mean() - sets.mean()) < 0.08 for part in np.array_split(sets, 4))
    shards, steps = catalog.samples_of(plan.rows, "shard"), np.arange(len(sets)) // 16
    spans = np.array([np.quantile(steps[shards == n], [0, 1]) for n in range(40)])
    in_use = (spans[:, :1] <= steps) & (steps <= spans[:, 1:])
    assert 4 <= in_use[:30].sum(axis=0).max() <= 8 and in_use[30:].sum(axis=0).max() <= 8
    assert all(len(set(plan.rows[plan.groups == n])) == (plan.groups == n).sum() for n in range(99))
    other = plan_for(catalog, 1, shuffle_window=4).windows
    assert not np.array_equal(other, plan.windows)


def test_an_absence_is_read_while_its_shard_is_at_hand(catalog):
    absences = np.zeros(100, EXPRESSION)
    absences["sample"] = np.arange(100)
    catalog = replace(two_sets(catalog, (1, 1)), absences=absences)
    plan = plan_for(catalog, shuffle_window=4)
    rows = plan_absences(catalog, plan, settings_for().train, 0, None).rows
    assert sorted(rows[rows >= 0] - len(catalog.expressions)) == list(range(100))
    asked, beside = (catalog.samples_of(each[rows >= 0], "shard") for each in (rows, plan.rows))
    assert np.array_equal(plan.windows[asked], plan.windows[beside])
