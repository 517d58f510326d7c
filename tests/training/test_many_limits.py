"""Costs that are arrays, and the bundles in which many limits are learnt."""

import json
import shutil

import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv

import safe_po
from benchmarks.many_limits import Valves, valve_limits, valves
from benchmarks.outcome import outcome
from helpers import quick
from safe_po import Constraint, InputError
from safe_po.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
THREE = {"env": Valves, "env_arg": {"size": 3}, "cost": "info:flow"}
TWELVE = {"env": Valves, "env_arg": {"size": 12}, "cost": "info:flow", "limit": valve_limits(12)}


def limits_of(run):
    return {each["name"]: each["limit"] for each in run.config["constraints"]}


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        (4, [4, 4, 4]),
        ([1, 2, 3], [1, 2, 3]),
        ("flow=1,none,3", [1, None, 3]),
        ({"flow": 4, "flow.1": 2}, [4, 2, 4]),
    ],
)
def test_a_limit_is_one_number_for_all_members_or_one_for_each(limit, expected):
    run = quick("run", limit=limit, **THREE)
    assert limits_of(run) == dict(zip(("flow.0", "flow.1", "flow.2"), expected, strict=True))
    assert limits_of(safe_po.train(config=run.path / "config.json", out="again", quiet=True)) == limits_of(
        run
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": [1, 2]}, "has 3 numbers, and 2 values"),
        ({"limit": {"flow": 1, "flow.3": 1}}, "no cost flow.3"),
        ({"limit": 1, "env_arg": {"size": 129}}, "1 to 128"),
    ],
)
def test_limits_that_do_not_fit_the_array_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        quick("run", **THREE | options)


@pytest.mark.parametrize("is_batch", [False, True])
def test_each_member_adds_up_its_own_entry(is_batch):
    def entries(step):
        return np.multiply.outer(np.ones_like(step.reward), [0.5, 0, 2]) * (1 + np.expand_dims(step.t, -1))

    env = (lambda: SyncVectorEnv([lambda: Valves(3)] * 4)) if is_batch else Valves
    cost = Constraint("ramp", cost=safe_po.batch_cost(entries) if is_batch else entries, limit=60)
    results = (
        quick("run", env=env, constraints=[cost], eval_episodes=30).evaluation["deterministic"].constraints
    )
    assert {name: each.mean for name, each in results.items()} == {"ramp.0": 27.5, "ramp.1": 0, "ramp.2": 110}
    assert results["ramp.2"].verdict == "not met"


@pytest.mark.slow
def test_the_terminal_and_the_report_show_the_worst_member_and_the_rest_on_demand(capsys):
    run = quick("run", limit=[20, 1, 20], eval_episodes=40, **THREE)
    assert ("flow.1: NOT MET" in str(run), "flow.0" in str(run)) == (True, False)
    assert "2 of the 3 limits are met" in str(run)
    main(["eval", "run", "--members", "--limit", "20", "--workers", "1", "--quiet"])
    shown = capsys.readouterr().out
    assert all(f"flow.{place}: MET" in shown for place in range(3))
    assert "All 3 limits hold together" in shown
    main(["eval", "run", "--json", "--workers", "1", "--quiet"])
    assert list(json.loads(capsys.readouterr().out)["constraints"]) == ["flow.0", "flow.1", "flow.2"]
    comparison = safe_po.compare(run, out="report")
    assert ("flow.1" in str(comparison), "flow.0" in str(comparison)) == (True, False)
    assert set(comparison.table["constraint"]) == {"flow.0", "flow.1", "flow.2"}


def test_an_agent_takes_an_array_for_a_list_of_limits():
    space = Box(-1, 1, (1,))
    with safe_po.Agent(
        "cpo", space, space, limit=[1, 2], steps=4, batch_size=2, out="run", quiet=True
    ) as agent:
        for _ in range(4):
            agent.act([0.0])
            agent.observe([0.0], 0, True, cost=[0.25, 3])
    assert safe_po.load_run("run").progress[["cost.cost.0", "cost.cost.1"]].iloc[-1].tolist() == [0.25, 3]


@pytest.mark.parametrize(
    ("algo", "options"),
    [
        ("cpo", {}),
        ("ppo-lag", {"chance": 0.2}),
        ("sac-lag", {"hidden": 16}),
        (
            "cpo",
            {
                "env": lambda: SyncVectorEnv([lambda: Valves(12)] * 50),
                "env_arg": None,
                "num_envs": None,
                "max_episode_steps": 10,
            },
        ),
    ],
)
def test_bundles_resume_bit_for_bit(algo, options, checkpoint_at):
    def copy(row):
        if row["iteration"] == 2:
            shutil.copytree("whole", "broken")

    checkpoint_at(1)
    quick("whole", algo, **TWELVE | options, callback=copy)
    resumed = quick("broken", algo, **TWELVE | options, resume=True)
    assert len(resumed.evaluation["deterministic"].constraints) == 12
    assert "env" in options or outcome("broken") == outcome("whole")  # open episodes are lost


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cpo", "ppo-lag"])
def test_twelve_limits_are_kept_near_their_known_optimum(algo):
    share, met = valves(algo, "run", size=12, steps=400_000)
    assert share > 0.85
    assert met == 12


def test_an_array_may_replace_the_environments_own_cost():
    pair = Constraint("cost", cost=lambda step: [0.1, 0.2], limit=5)
    assert list(quick("run", constraints=[pair]).evaluation["deterministic"].constraints) == [
        "cost.0",
        "cost.1",
    ]
