"""The benchmarks' entry point."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def benchmark(*arguments):
    command, variables = [sys.executable, "-m", "benchmarks", *arguments], os.environ | {"PYTHONPATH": ROOT}
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    "name", sorted(path.stem for path in ROOT.glob("benchmarks/*.py") if "def main" in path.read_text())
)
def test_each_is_reached_by_its_name(name, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["benchmarks", name.replace("_", "-"), "--help"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("benchmarks")
    assert f"usage: python -m benchmarks {name.replace('_', '-')}" in capsys.readouterr().out


@pytest.mark.slow
def test_the_velocity_tasks_are_compared_with_safety_gymnasiums():
    lines = benchmark("velocity-tasks", "--steps", "40").splitlines()
    worst = {line.split(" | ")[0]: float(line.split(" | ")[1].split(", ")[1]) for line in lines[1:]}
    assert len(worst) == 6
    assert max(worst[f"Safety{robot}Velocity-v1"] for robot in ("HalfCheetah", "Walker2d", "Swimmer")) < 1e-6
