"""Which pictures share a shard."""

import numpy as np
import pyarrow as pa
import pytest

from pipeline.shards.plan import plan_shards


def plan(ids, size=(64, 48), max_side=None, megapixels=10):
    """Each shard's number with its pictures, for labels that name `ids` in this order."""
    ids = np.array(list(ids))
    table = pa.table({"image_id": ids, "split": ["train"] * len(ids)})
    for name, side in zip(("width", "height"), size, strict=True):
        table = table.append_column(name, pa.array(np.full(len(ids), side)))
    plans = plan_shards(table, pa.array(ids), max_side, megapixels)
    assert sorted(np.concatenate([each.rows for each in plans])) == list(range(len(ids)))
    assert len({each.number for each in plans}) == len(plans)
    return {(each.number, *ids[each.rows].tolist()) for each in plans}


@pytest.mark.parametrize(
    ("size", "max_side", "most"),
    [((4000, 3000), None, 8), ((4000, 3000), 2000, 33), ((9, 9), None, 1000)],
)
def test_a_shard_holds_at_most_its_megapixels(size, max_side, most):
    sizes = [len(shard) - 1 for shard in plan(range(3000), size, max_side, 100)]
    assert most / 2 < max(sizes) <= most


def test_a_picture_over_the_limit_is_a_shard_of_its_own():
    assert len(plan(range(5), (4000, 3000))) == 5


@pytest.mark.parametrize("count", range(5000, 7000, 250))
def test_one_per_cent_more_leaves_most_shards_as_they_are(count):
    before, after = plan(range(count)), plan(range(count + count // 100))
    assert sum(map(len, after - before)) < 0.25 * count


def test_it_is_the_order_within_a_split_that_counts():
    ids = pa.array(range(8000))
    table = {"image_id": ids, "split": ["train"] * 6000 + ["val"] * 2000}
    plans = plan_shards(
        pa.table(table | dict.fromkeys(("width", "height"), [9] * 8000)), ids, None, 10
    )
    assert {(p.number, *p.rows.tolist()) for p in plans if p.split == "train"} == plan(range(6000))


def test_one_picture_less_changes_hardly_a_shard():
    before = plan(range(6000))
    for gone in (0, 3000, 5999):
        assert len(plan(n for n in range(6000) if n != gone) - before) <= 4 < len(before) / 10


def test_labels_that_are_sorted_by_class_give_mixed_shards():
    shards = [np.array(shard[1:]) // 600 for shard in plan(range(6000))]
    assert sum(len(classes) for classes in shards if len(set(classes)) >= 8) > 0.85 * 6000
