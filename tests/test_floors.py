"""One pass through the product. `make test-floors` runs it with the oldest libraries that we allow."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest

import safe_po
from helpers import quick
from safe_po.cli import main
from toys import HOPPER, Reach


def test_a_built_in_task_is_trained_resumed_exported_and_reported():
    run = quick("run", env=HOPPER, workers=2)
    assert safe_po.resume(run, steps=1000, quiet=True).progress["steps"].iloc[-1] >= 1000
    assert safe_po.export("run", quiet=True).gap < 1e-5
    assert safe_po.compare("run").save("report").is_file()


def test_a_video_is_recorded():
    assert safe_po.record_video(quick("run", "trpo", "PointCircle-v0"), quiet=True).stat().st_size > 1000


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("runner", [gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv])
@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_a_vector_is_trained(runner, mode):
    run = quick("run", env=lambda: runner([Reach] * 4, autoreset_mode=mode), limit=9, eval_episodes=32)
    assert run.evaluation["stochastic"].constraints["cost"].verdict == "met"


def test_ray_has_the_command_that_the_manual_uses():
    command = [Path(sys.executable).with_name("ray"), "get-auth-token", "--help"]
    assert "--generate" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_a_failure_under_too_old_a_library_names_the_version_that_is_needed(monkeypatch, capsys):
    monkeypatch.setattr(gymnasium, "__version__", "0.28.1")
    monkeypatch.delattr(gymnasium.envs.registration, "_find_spec")
    assert main(["check", "--env", "CartPole-v1"]) == 2
    assert 'gymnasium 0.28.1. Upgrade: pip install "gymnasium>=1.2"' in capsys.readouterr().err
