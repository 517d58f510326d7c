import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import safe_po
from helpers import quick
from safe_po import Constraint, InputError
from safe_po.settings.algorithms import ALGORITHMS
from toys import HOPPER, Scripted

SCRIPT_WITHOUT_A_MAIN_GUARD = """
import safe_po

def torque(step):
    return float(abs(step.action).max() > 0.8)

run = safe_po.train("cpo", env="HalfCheetah-v5", steps=400, max_episode_steps=25, seed=0, out="runs/torque",
                    workers=2, eval_episodes=30,
                    constraints=[safe_po.Constraint("torque", limit=50, cost=torque)])
assert safe_po.evaluate(run, episodes=30) == run.evaluation["stochastic"]
print(safe_po.load_policy("runs/torque").act([0.1] * 17).tolist())
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_and_its_policy_in_a_new_process():
    Path("script.py").write_text(SCRIPT_WITHOUT_A_MAIN_GUARD)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=True)
    assert "torque: MET" in done.stderr
    assert not Path("MUJOCO_LOG.TXT").exists()
    policy = safe_po.load_policy("runs/torque")
    for _ in range(2):
        assert policy.act([0.1] * 17).tolist() == json.loads(done.stdout)
        policy.act(np.random.default_rng(0).normal(50, 9, (1000, 17)), deterministic=False)
    with pytest.raises(InputError, match=r"'torque' was a lambda, a closure or in __main__"):
        safe_po.evaluate("runs/torque")


def test_the_logs_hold_each_batch_unsmoothed():
    env = Scripted(lambda env: {"cost": 10.0 * (env.total_steps >= 20)}, horizon=10)
    run = quick("run", env=env, limit=25, num_envs=2, batch_size=40, steps=80)
    leading = ["iteration", "steps", "seconds", "return", "length"]
    per_cost = ["cost.cost", "cost_std.cost", "limit.cost", "violation_rate.cost"]
    assert list(run.progress)[:9] == leading + per_cost
    assert run.progress[["steps", *per_cost]].to_numpy().tolist() == [[40, 0, 0, 25, 0], [80, 100, 0, 25, 1]]
    assert run.progress["realised_change.cost"][1] == 100
    rows = Path("run/episodes.csv").read_text().splitlines()
    assert (rows[0], rows[-1], len(rows)) == ("steps,return,length,cost.cost,trial", "80,10.0,10,100.0,0", 9)


def test_a_discounted_cost_is_labelled_and_is_the_one_judged():
    env = Scripted(lambda env: {"cost": 1.0}, horizon=100)
    run = quick("run", env=env, limit=70, discount=0.99, margin=0, eval_episodes=30)
    first, result = run.progress.iloc[0], run.evaluation["stochastic"].constraints["cost"]
    assert (first["cost.cost"], first["cost_undiscounted.cost"]) == pytest.approx((63.4, 100), abs=0.01)
    assert first["offset.cost"] == 0  # the solver sees it inside the limit
    assert (result.mean, result.undiscounted_mean) == pytest.approx((63.4, 100), abs=0.01)
    assert "MET. The mean cost is 63.4 (" in str(run)
    assert "discounted at 0.99, and 100 undiscounted" in str(run)


def test_an_unconstrained_run_watches_costs_with_no_limit():
    run = quick("run", "ppo", cost="info:second")
    assert run.progress["limit.second"].isna().all()
    assert run.progress["cost.second"].between(3, 10).all()
    result = run.evaluation["stochastic"].to_dict()["constraints"]["second"]
    assert (result["limit"], result["verdict"], result["violation_rate"]) == (None, None, None)


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_environment_argument_holds_in_training_and_after_reloading(algo):
    run = quick("run", algo, HOPPER, env_arg=["threshold=-50"], steps=200)
    assert (run.progress["cost.cost"] == run.progress["length"]).all()
    result = safe_po.evaluate("run", episodes=3, workers=1)
    assert result.constraints["cost"].values == result.lengths


def test_a_callback_sees_each_row_and_can_stop_training():
    rows = []
    run = quick("run", "trpo", callback=lambda row: rows.append(row) or np.less(row["iteration"], 2))
    assert [row["return"] for row in rows] == run.progress["return"].tolist()
    assert (len(rows), run.evaluation["stochastic"].episodes) == (2, 8)


def test_training_leaves_torchs_global_state_alone():
    before = torch.get_rng_state()
    quick("run", "ppo")
    assert torch.equal(torch.get_rng_state(), before)


def test_a_device_that_is_not_there():
    with pytest.raises(InputError, match=r"--device cuda:99 cannot be used.*--device cpu"):
        quick("run", "trpo", device="cuda:99")


def test_names_stay_text(capsys):
    name = '=1+1, "[red]" $x_$'
    run = quick(
        "run", constraints=[Constraint(name, cost="info:second", limit=9)], limit={"cost": 9}, quiet=False
    )
    with Path("run/episodes.csv").open() as file:
        assert next(csv.reader(file))[-2] == f"cost.{name}"
    assert f"{name}: UNDECIDED" in capsys.readouterr().err
    figure = run.plot()
    figure.savefig("curves.png")
    assert figure.axes[2].get_ylabel().startswith(name)
    assert [line.get_ydata()[0] for line in figure.axes[2].lines] == [run.progress[f"cost.{name}"][0], 9]
