"""A stored policy played again: the best one, and in another environment."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import safe_po
from helpers import quick
from safe_po import Constraint, InputError, SafePOWarning
from safe_po.cli import main
from safe_po.runs.files import read_policy
from toys import HOPPER, Reach


def test_the_best_policy_is_the_one_that_played_the_best_batch_inside_the_limits(capfd):
    policies = [None]

    def keep(row):
        policies.append(safe_po.load_policy("my run"))

    learning = {"max_kl": 0.05, "damping": 0.1, "log_std": -1, "final_log_std": "none"}
    run = quick("my run", "trpo", limit=7, steps=4000, eval_episodes=50, callback=keep, **learning)
    inside = run.progress[run.progress["cost.cost"] <= 7]
    index = inside["return"].idxmax()
    assert 0 < index < len(run.progress) - 1
    assert (safe_po.load_policy(run, best=True).act([1]) == policies[index].act([1])).all()
    assert read_policy(run.path / "best_policy.safetensors").steps == 200 * index
    assert (
        f"from step {200 * index:,}.\n  Judge it on fresh episodes: safe-po eval '{run.path}' --best"
        in str(run)
    )

    assert main(["eval", "my run", "--best", "--json", "--workers", "1"]) == 0
    best = json.loads(capfd.readouterr().out)["constraints"]["cost"]
    assert "episodes, the best policy" in str(safe_po.evaluate(run, episodes=1, best=True))
    assert best["mean"] == pytest.approx(inside["cost.cost"][index], abs=0.4)
    assert best["mean"] < run.evaluation["stochastic"].constraints["cost"].mean - 0.5
    trained_on = np.genfromtxt(run.path / "episodes.csv", delimiter=",", skip_header=1)[:, 3]
    assert not set(best["values"]) & set(trained_on)


def test_a_run_that_was_never_inside_has_no_best_policy_even_after_one_that_had():
    assert "ended over" not in str(quick("run", "trpo", limit=50))
    run = quick("run", "trpo", limit=1, overwrite=True)
    assert "No earlier policy was inside" in str(run)
    with pytest.raises(InputError, match="has no readable best policy"):
        safe_po.evaluate(run, best=True)


def test_a_policy_is_judged_on_a_changed_robot_under_its_own_costs():
    def on_the_moon():
        env = gymnasium.make("Hopper-v5")
        env.unwrapped.model.opt.gravity[2] = -1.62
        return env

    weight = Constraint("weight", cost=lambda step: -step.model.opt.gravity[2] * (step.t == 0), limit=5)
    run = quick("run", env=HOPPER, constraints=[weight], limit={"cost": 3}, steps=200)
    with pytest.warns(SafePOWarning, match="'cost' is left out"):
        (result,) = safe_po.evaluate(run, env=on_the_moon, episodes=2, workers=1).constraints.values()
    assert (result.limit, result.mean) == (5, 1.62)
    for options, expected in [
        ({"env": "HopperSpeed-v0"}, (82.748, 0.99)),
        ({"env": "HopperSpeed-v0", "limit": "cost=9"}, (9, 0.99)),
        ({"env": f"safe_po/{HOPPER}", "env_arg": "threshold=0"}, (3, 1)),
    ]:
        result = safe_po.evaluate(run, episodes=2, workers=1, **options).constraints["cost"]
        assert (result.limit, result.discount) == expected


def test_a_factory_of_the_same_name_in_another_file_is_another_environment():
    source = "from toys import Scripted\ndef make_env({}): return Scripted(lambda env: dict(cost={}))"
    Path("robot.py").write_text(source.format("size", "size"))
    Path("heavier.py").write_text(source.format("", 0))
    quick("run", "trpo", "robot.py:make_env", env_arg="size=1", limit=5)
    with pytest.warns(SafePOWarning, match="were for another environment"):
        result = safe_po.evaluate("run", env="heavier.py:make_env", workers=1).constraints["cost"]
    assert (result.limit, result.verdict) == (5, "undecided")  # how much a step can cost there is unknown


def test_evaluation_warns_of_a_changed_cost_file_and_refuses_another_robot(tmp_path, monkeypatch):
    Path("mine.py").write_text("def own(step):\n    return 1")
    run = quick("run", "trpo", cost="mine.py:own")
    Path("mine.py").write_text("def own(step):\n    return 20")
    with pytest.warns(SafePOWarning, match="has changed"):
        safe_po.evaluate(run, episodes=1)
    with pytest.warns(SafePOWarning, match="has changed"):
        quick("replay", "trpo", config="run/config.json")
    monkeypatch.chdir("run")
    with pytest.warns(SafePOWarning, match="mine.py:own has changed"):
        assert safe_po.evaluate(".", episodes=2, workers=1).constraints["own"].mean == 200
    with pytest.raises(InputError, match="does not fit SafetyHopper"):
        safe_po.evaluate(".", env=HOPPER)


def test_a_lambda_that_replaced_the_tasks_cost_is_never_swapped_back():
    mine = Constraint("cost", cost=lambda step: 9.0)
    quick("run", env=HOPPER, constraints=[mine], steps=200)
    with pytest.raises(InputError, match="Pass it again"):
        safe_po.evaluate("run")
    assert safe_po.evaluate("run", constraints=[mine], episodes=8, workers=1).constraints["cost"].mean > 25


def test_environment_arguments_outlast_another_way_to_name_the_same_factory():
    quick("run", "trpo", Reach, env_arg={"horizon": 3})
    for env in (Reach, "toys:Reach"):
        assert safe_po.evaluate("run", env=env, episodes=1).lengths == [3]
    with pytest.warns(SafePOWarning, match="were for another environment"):
        assert safe_po.evaluate("run", env=lambda: Reach(), episodes=1).lengths == [10]


def test_an_instance_must_be_passed_again():
    run = quick("run", "trpo", Reach())
    with pytest.raises(InputError, match="Pass it again"):
        safe_po.evaluate("run")
    assert safe_po.evaluate("run", env=Reach(), episodes=8, workers=1) == run.evaluation["stochastic"]
