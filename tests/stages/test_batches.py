"""What the loader hands to a step."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import torch
from models import make_host, settings_for

from model.prediction.pictures import open_picture
from pipeline.shards.manifest import read_manifest
from pipeline.shards.mix import Mix
from stages.training.data.batches import EpochReader
from stages.training.data.plan import plan_epoch


def first_pass(trained, **changes):
    settings, (host, preprocessor) = settings_for(**changes), make_host(**changes)
    catalog = Mix(trained / "data/shards").catalog("train", 0)
    plan = plan_epoch(catalog, settings, 0, host.patch)
    recipe = read_manifest(trained / "data/shards")["recipe"]
    reader = EpochReader(catalog, plan, settings, recipe, preprocessor, 0, 0, 0, 1)
    return reader, next(reader(0, 1))[0]


def test_training_sees_the_pixels_that_prediction_does_and_the_stored_box_ratio(trained):
    reader, found = first_pass(trained, train__expressions_per_image=1)
    for row, expression in enumerate(reader.catalog.expressions[reader.plan.rows[:10]]):
        jpeg, sample = reader.catalog.load(expression["sample"])
        expected = reader.preprocessor.picture(np.asarray(open_picture(jpeg))).pixels
        assert torch.equal(found.batch.pictures[row].pixels, expected)
        assert found.box_ratio[row] == sample["refs"][expression["ref"]]["box_ratio"]
        assert found.target_xyxy[row].tolist() == pytest.approx(expression["box"], abs=1e-6)
    sent = pickle.loads(pickle.dumps(found)).batch.pictures
    assert all(
        torch.equal(a.pixels, b.pixels) for a, b in zip(sent, found.batch.pictures, strict=True)
    )


@pytest.mark.parametrize("padding", ["drop", "keep", "stretch"])
@pytest.mark.parametrize("views", ["stored", "online"])
def test_each_target_lies_on_its_painted_shape(trained, padding, views):
    changes = {
        "padding": padding,
        "image_size": 256,
        "train__min_scale": 0.6,
        "train__views": views,
    }
    _, found = first_pass(trained, **changes)
    for owner, target in zip(found.batch.owners, found.target_xyxy, strict=True):
        picture = found.batch.pictures[owner]
        size = torch.tensor([picture.frame.width, picture.frame.height] * 2)
        x1, y1, x2, y2 = (picture.frame.to_picture(target) * size).round().int().tolist()
        inside = picture.pixels[:, y1:y2, x1:x2]
        rows, columns = (inside.amax(0) - inside.amin(0) > 30).nonzero().T
        margins = (rows.min(), columns.min(), y2 - y1 - 1 - rows.max(), x2 - x1 - 1 - columns.max())
        assert max(margins) <= 2


def test_rescaled_steps_need_no_mask_and_have_one_size_on_any_number_of_processes(trained):
    changes = {"image_size": 128, "train__min_scale": 0.6, "train__batch_size": 8}
    reader = first_pass(trained, train__expressions_per_image=1, **changes)[0]

    def frames(reader):
        return [[each.frame for each in step.batch.pictures] for (step,) in reader(0, 1)][:-1]

    alone = frames(reader)
    halves = [frames(replace(reader, rank=rank, processes=2)) for rank in range(2)]
    assert alone == [first + second for first, second in zip(*halves, strict=True)]
    assert all(len({frame.width * frame.height for frame in step}) == 1 for step in alone)
