"""The networks as functions of tensors, which are prepared without torch and take any shape."""

import subprocess
import sys

import pytest
import torch
from models import PHRASES, make_batch, make_host, unsettle
from torch.nn import functional
from workspaces import ROOT

from model.frames import filled_frame
from model.hosts.small.classes import Candidates
from model.hosts.small.objects import distinct_objects
from model.inputs import Batch, Patches
from model.layout import lay_out
from model.parts.patches import Resampling, _positions


class Function(torch.nn.Module):
    def __init__(self, host, function):
        super().__init__()
        self.host, self.function = host, function

    def forward(self, *arguments):
        return self.function(self.host, *arguments)


def read_picture(host, pixels, layout):
    return host.read_picture(Patches([], pixels, layout))


def read_phrases(host, picture, layout, ids, valid):
    owners = torch.zeros_like(ids[:, 0])
    return host.read_phrases(Batch([], [], ids, valid, owners, layout), picture).boxes


def exported(host, function, *arguments):
    def any_size(value):
        return [torch.export.Dim.AUTO] * value.ndim if torch.is_tensor(value) else None

    shapes = torch.utils._pytree.tree_map(any_size, arguments)
    program = torch.export.export(Function(host, function), arguments, dynamic_shapes=(shapes,))
    return program.module()


@pytest.mark.slow
@torch.no_grad()
@pytest.mark.parametrize("name", ["tob", "small"])
def test_one_export_answers_for_other_shapes_of_picture_and_phrase(name):
    changes = {"tob__r": 40, "tob__layers": [3], "tob__rounds": 2, "stages": 1}
    host, prepare = make_host(f"{name}-tiny", image_size=128, loss__attbalance__layers=1, **changes)
    host.detect_classes([["circle"], ["square"]], prepare.tokenizer)
    unsettle(host).eval()
    functions = None
    for shape, phrases in [((60, 90), PHRASES), ((100, 70), PHRASES[:2]), ((70, 70), PHRASES[1:])]:
        batch = prepare.cut(make_batch(prepare, [shape], [0] * len(phrases), phrases))
        seen, asked = (batch.pictures.pixels, batch.layout), (batch.token_ids, batch.token_valid)
        functions = functions or (
            exported(host, read_picture, *seen),
            exported(host, read_phrases, read_picture(host, *seen), batch.layout, *asked),
        )
        picture, expected = functions[0](*seen), host(batch)
        torch.testing.assert_close(functions[1](picture, batch.layout, *asked), expected.boxes)
        if expected.objects:
            found = Candidates(*(picture[f"class_{field}"] for field in Candidates._fields))
            torch.testing.assert_close(distinct_objects(found), expected.objects[0])


@pytest.mark.parametrize("mode", ["bicubic", "bilinear"])
@pytest.mark.parametrize("antialias", [False, True])
def test_positions_are_resized_as_torch_does_it_for_each_picture(mode, antialias):
    torch.manual_seed(0)
    table, grids = torch.randn(49, 5), [(7, 7), (3, 11), (16, 2), (1, 7)]
    frames = [filled_frame(8 * columns, 8 * rows) for rows, columns in grids]
    layout = lay_out(make_host()[0].config, 8, frames).map(torch.from_numpy)
    found = _positions(table, layout, Resampling(mode, antialias))
    assert torch.equal(found[0], table)
    for own, grid in zip(found, grids, strict=True):
        whole = functional.interpolate(
            table.T.view(1, 5, 7, 7), grid, None, mode, antialias=antialias
        )
        torch.testing.assert_close(own[: grid[0] * grid[1]], whole[0].flatten(1).T)


def test_the_preparation_imports_no_torch():
    code = "import sys, model.layout; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
