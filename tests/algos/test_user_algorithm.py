"""Algorithms that users write, and the parts that they write them from."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import safe_po
from helpers import quick
from safe_po import InputError, SafePOWarning
from safe_po.cli import main

ROOT = Path(__file__).parents[2]
CRPO = ROOT / "scripts" / "examples" / "crpo.py"
SHORT = ["--env", "Queue-v0", "--steps", "600", "--num-envs", "4", "--workers", "1", "--eval-episodes", "4"]


@pytest.mark.slow
def test_the_guide_shows_the_example_and_it_nears_the_optimum():
    guide = (ROOT / "docs" / "own-algorithm.md").read_text(encoding="utf-8")
    assert re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1] == CRPO.read_text(encoding="utf-8")
    options = {"steps": 4e5, "margin": 0, "workers": 1, "eval_episodes": 0, "quiet": True}
    solution = safe_po.solve(safe_po.train(f"{CRPO}:CRPO", "Queue-v0", **options))
    assert solution.share > 0.9
    assert solution.learnt.costs["cost"] < 1.02 * 8


def test_its_settings_are_flags_and_it_replays_reloads_and_is_reported_by_name(capsys):
    shutil.copy(CRPO, "mine.py")
    assert main(["train", "--algo", "mine.py:CRPO", "--tolerance", "0.5", "--out", "runs/a", *SHORT]) == 0
    assert main(["train", "--config", "runs/a/config.json", "--tolerance", "1", "--out", "runs/b"]) == 0
    assert main(["train", "--config", "runs/a/config.json", "--algo", "cpo", "--out", "runs/c"]) == 0
    with pytest.raises(SystemExit):
        main(["train", "--algo", "mine.py:CRPO", "--help"])
    assert "--tolerance X" in capsys.readouterr().out
    assert main(["train", "--algo", "mine.py:CRPO", "--tolerence", "1", *SHORT]) == 2
    assert "Did you mean --tolerance" in capsys.readouterr().err

    Path("mine.py").write_text("raise SystemExit('a stored run must not import this')")
    run = safe_po.load_run("runs/a")
    assert (run.config["tolerance"], run.config["max_kl"]) == (0.5, 0.03)  # the second is the task's preset
    assert "cost_steps" in run.progress
    assert run.policy.act([0, 0]) in (0, 1)
    assert safe_po.evaluate(run, episodes=2, workers=1).episodes == 2
    labels = {group.label for group in safe_po.compare("runs").groups}
    assert labels == {"CRPO (tolerance=0.5)", "CRPO (tolerance=1)", "cpo"}


def algorithm(update=lambda self, batch: None, **more):
    return type("Mine", (), {"__init__": lambda self, policy, settings: None, "update": update} | more)


def with_settings(**defaults):
    hints = {name: type(value) for name, value in defaults.items()}
    return algorithm(Settings=dataclass(type("Settings", (), defaults | {"__annotations__": hints})))


def test_a_preset_leaves_a_users_field_of_the_same_name_alone():
    assert quick("run", with_settings(lr=0.5), "Queue-v0").config["lr"] == 0.5
    with pytest.raises(InputError, match="Pass it again"):
        safe_po.train(config="run/config.json")


def test_an_unconstrained_one_needs_no_limit_and_its_torch_numbers_follow_the_seed():
    noisy = algorithm(lambda self, batch: {"draw": torch.rand(()), "k": len(batch.names)}, constrained=False)
    first, second = (quick(out, noisy).progress for out in "ab")
    assert first["draw"].tolist() == second["draw"].tolist()
    assert first["draw"].is_unique
    assert not first["k"].any()


def test_diagnostics_that_come_and_go_keep_their_columns():
    with pytest.warns(SafePOWarning, match="no column"):
        run = quick("run", algorithm(lambda self, batch: {"late" if batch.progress else "early": 1}), limit=5)
    assert run.progress["early"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (
            algorithm(lambda self, batch: 1 / 0),
            r"Mine raised ZeroDivisionError.*test_user_algorithm.py, line",
        ),
        (algorithm(lambda self: None), r"called as update\(batch\)"),
        (algorithm(lambda self, batch: 0.5), "Return a dict"),
        (algorithm(lambda self, batch: {"loss": batch.advantages}), "single numbers"),
        (algorithm(lambda self, batch: {"cost.cost": 0}), "cannot log"),
        (algorithm(lambda self, batch: {"=1+1": 0}), "cannot log"),
        (algorithm(update=None), "is not an algorithm"),
        (algorithm(Settings=dict), "must be a dataclass"),
        (algorithm(state_dict=dict), "both, or neither"),
        (with_settings(gamma=0.5), "Rename it"),
        (with_settings(rate=float("nan")), "cannot store"),
        (f"{CRPO}:CRP", "Did you mean CRPO"),
    ],
)
def test_a_faulty_one_is_told_why_and_leaves_nothing(own, message):
    with pytest.raises(InputError, match=message):
        quick("run", own, limit=5)
    assert not Path("run").exists()
