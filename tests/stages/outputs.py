"""Reads what a training run left behind."""

import csv
import shutil
from pathlib import Path

import torch
from safetensors.torch import load_file


def weights(folder="results/model"):
    files = sorted(Path(folder).rglob("*.safetensors"))
    assert files
    return {
        f"{file.parent.relative_to(folder)}/{key}": value.clone()
        for file in files
        for key, value in load_file(file).items()
    }


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def curve(name, workspace="."):
    with (Path(workspace) / f"results/curves/plots/metrics/{name}.tsv").open() as file:
        return {int(step): float(value) for step, value in list(csv.reader(file, "excel-tab"))[1:]}


def checkpoints(workspace="."):
    return sorted(Path(workspace).glob(".checkpoints/*/checkpoint-*"))


def forget_runs():
    """Equal settings reuse a finished run, so a test of repeatability must delete it."""
    shutil.rmtree(".checkpoints")
