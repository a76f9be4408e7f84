"""The networks as functions of tensors, which are prepared without torch and take any shape."""

import subprocess
import sys

import pytest
import torch
from models import make_host
from torch.nn import functional
from workspaces import ROOT

from model.frames import filled_frame
from model.layout import lay_out
from model.parts.patches import Resampling, _positions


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
