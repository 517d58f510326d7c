"""The agent in a loop that the test owns."""

import json
from pathlib import Path

import numpy as np
import pytest

import safe_po
from helpers import quick
from safe_po import Agent, Constraint, InputError
from toys import Arms, Reach

SMALL = {"steps": 60, "batch_size": 20, "eval_episodes": 2, "quiet": True, "out": "run"}


def agent_for(env=Reach, algo="cpo", **options):
    return Agent(algo, env().observation_space, env().action_space, **SMALL | options)


def drive(agent, env):
    phases, rows = [], []
    env.reset(seed=0)
    while not agent.done:
        phases.append(agent.phase)
        obs, over = env.reset()[0], False
        while not over:
            action = agent.act(obs)
            assert env.action_space.contains(action)
            obs, reward, terminated, truncated, info = env.step(action)
            rows += filter(None, [agent.observe(obs, reward, terminated, truncated, info)])
            over = terminated or truncated
    return phases, rows


@pytest.mark.slow
def test_it_learns_the_constrained_optimum_and_ends_with_a_verdict():
    options = {"steps": 24_000, "batch_size": 600, "hidden": 16, "gamma": 0.5, "log_std": -1, "max_kl": 0.05}
    agent = agent_for(limit=5.5, margin=1 / 11, eval_episodes=100, **options)
    drive(agent, Reach())
    result = agent.run.evaluation["stochastic"]
    assert result.return_.mean == pytest.approx(-6.4, abs=0.9)
    assert result.constraints["cost"].mean == pytest.approx(5, abs=0.3)
    assert result.constraints["cost"].verdict == "met"


def test_it_writes_the_folder_that_training_writes():
    constraints = [
        Constraint("cost", limit=6),
        Constraint("size", limit=9, cost=lambda step: step.action[0] ** 2),
    ]
    phases, rows = drive(agent_for(constraints=constraints, metric="second", name="rig"), Reach())
    assert phases == ["training"] * 6 + ["stochastic"] * 2 + ["deterministic"] * 2
    ours, trained = safe_po.load_run("run"), quick("trained", constraints=constraints, metric="second")
    assert [row["steps"] for row in rows] == ours.progress["steps"].tolist() == [20, 40, 60]
    assert list(ours.progress) == list(trained.progress)
    assert ours.config.keys() == trained.config.keys()
    assert {path.name for path in ours.path.iterdir()} == {path.name for path in trained.path.iterdir()}
    assert len(set(ours.evaluation["stochastic"].return_.values)) == 2
    assert [(group.algo, group.env) for group in safe_po.compare("run").groups] == [("cpo", "rig")]
    assert safe_po.evaluate("run", env=Reach, constraints=constraints, episodes=3, workers=1).episodes == 3


@pytest.mark.parametrize("algo", ["ppo", "focops"])
def test_a_seed_repeats_with_discrete_actions(algo):
    for out in "ab":
        drive(agent_for(Arms, algo, out=out, limit=0.3, eval_episodes=0), Arms())
    assert Path("a/policy.safetensors").read_bytes() == Path("b/policy.safetensors").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        (([0.0], 1.0), {}, "'cost' is missing"),
        (([0.0], 1.0), {"cost": {"cots": 1}}, "Did you mean cost"),
        (([0.0], 1.0), {"cost": np.nan}, "finite number"),
        (([0.0], None), {"cost": 0}, "reward"),
        (([np.nan], 1.0), {"cost": 0}, "NaN"),
        (([0.0, 0.0], 1.0), {"cost": 0}, r"shape \(1,\)"),
        (([0.0], 1.0, 0.25, False), {"cost": 0}, "True or False"),
        (([0.0], 1.0, False, False, 0.25), {}, "info must be a dict"),
    ],
)
def test_a_refused_step_can_be_given_again(arguments, keywords, message):
    agent = agent_for(limit=5, batch_size=2)
    agent.act([0.0])
    agent.observe([1.0], 2.0, cost=1)
    agent.act([1.0])
    with pytest.raises(InputError, match=message):
        agent.observe(*arguments, **keywords)
    row = agent.observe([0.0], 3.0, truncated=True, cost=0.5)
    assert (row["return"], row["cost.cost"], row["length"]) == (5, 1.5, 2)


def test_calls_out_of_order_and_an_episode_that_is_cut_short():
    with agent_for(limit=5, batch_size=1, max_episode_steps=2) as agent:
        with pytest.raises(InputError, match="Call act first"):
            agent.observe([0.0], 0.0, cost=0)
        with pytest.raises(InputError, match="no run"):
            _ = agent.run
        agent.act([0.0])
        with pytest.raises(InputError, match="Call observe first"):
            agent.act([0.0])
        agent.observe([0.0], 1.0, cost=2)
        agent.act([0.0])
        with pytest.raises(InputError, match="truncated=True"):
            agent.observe([0.0], 1.0, cost=2)
        assert agent.end_episode()["cost.cost"] == 2
        assert agent.end_episode() is None
    with pytest.raises(InputError, match="is done"):
        agent.act([0.0])
    assert "No verdict" in str(agent.run)
    assert json.loads(Path("run/config.json").read_text())["env"] is None


@pytest.mark.parametrize(
    ("options", "message"), [({}, "has no limit"), ({"workers": 2}, "run the loop yourself")]
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        agent_for(**options)
