import re
import sys

import pytest
from workspaces import ROOT, call


@pytest.mark.slow
def test_the_example_learns_with_both_methods(tmp_path):
    out = call(tmp_path, sys.executable, ROOT / "examples/own_model.py").stdout
    first, *_, last = re.findall(r"IoU ([\d.]+), attention in box ([\d.]+)", out)
    assert max(map(float, first)) < 0.3
    assert float(last[0]) > 0.6 and float(last[1]) > 0.9
