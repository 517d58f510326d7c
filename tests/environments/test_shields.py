"""A shield sees every action, and nothing is applied that it did not give."""

import json
from pathlib import Path

import gymnasium
import numpy as np
import onnx
import pytest

import safe_po
from helpers import first_rollout, quick
from safe_po import Constraint, InputError
from safe_po.cli import main
from toys import Arms, Fragile, Reach, gentle

EXAMPLE = Path(__file__).parents[2] / "scripts/examples/barrier.py"


def test_the_policy_learns_from_what_it_proposed_and_costs_see_what_was_applied():
    seen = Constraint("seen", cost=lambda step: step.action[0], limit=None)
    _, played = first_rollout(env=Fragile, shield=gentle, constraints=[seen], quota=50)
    proposed, (_, _, shield, applied) = played.samples[:, 0], played.signals.T
    np.testing.assert_allclose(applied, proposed.clip(0.1, 0.5))
    assert shield.tolist() == ((proposed < 0.1) | (proposed > 0.5)).tolist()
    assert 0 < shield.mean() < 1


@pytest.mark.parametrize("mode", gymnasium.vector.AutoresetMode)
def test_a_simulators_idle_environments_are_shielded_too(mode):
    batch = gymnasium.vector.SyncVectorEnv([Fragile] * 4, autoreset_mode=mode)
    run = quick("run", env=batch, limit=5, shield=gentle, eval_episodes=3)
    assert run.evaluation["deterministic"].constraints["shield"].verdict is None


@pytest.mark.slow
def test_a_limit_on_interventions_makes_them_fall():
    limits = {"cost": None, "shield": 1}
    run = quick(
        "run", env=Fragile, shield=gentle, limit=limits, steps=30_000, batch_size=1000, eval_episodes=200
    )
    assert run.progress["cost.shield"][0] > 5
    assert max(each.constraints["shield"].mean for each in run.evaluation.values()) < 1


@pytest.mark.slow
def test_a_shield_follows_its_run_and_each_verdict_names_it(capfd):
    Path("guard.py").write_text("def keep(obs, action):\n    return action.clip(0.1, 0.5)\n")
    quick("run", limit=5, shield="guard.py:keep", workers=2)
    assert main(["resume", "run", "--steps", "800", "--quiet"]) == 0
    assert capfd.readouterr().out.count("behind the shield keep") == 3
    assert safe_po.evaluate("run", env=Fragile, quiet=True).shield == "keep"
    bare = safe_po.evaluate("run", shield="none", quiet=True)
    assert (bare.shield, list(bare.constraints), "WITHOUT its shield" in str(bare)) == (None, ["cost"], True)
    with pytest.raises(InputError, match="--save works only"):
        safe_po.evaluate("run", shield="none", save=True)
    with pytest.raises(InputError, match="A run keeps its settings"):
        quick("run", limit=5, shield="none", resume=True)
    assert quick("warm", env=Fragile, limit=5, init="run").evaluation["stochastic"].shield == "keep"

    exported = safe_po.export("run", quiet=True)
    stamp = json.loads(onnx.load(exported.path).metadata_props[0].value)
    assert "does not hold the shield" in str(exported)
    assert (stamp["verdicts"], stamp["shield"]["included"], stamp["shield"]["name"]) == (None, False, "keep")
    assert stamp["shield"]["verdicts"]["cost"]["limit"] == 5

    Path("guard.py").write_text("raise SystemExit")
    assert "Out of date: guard.py" in str(safe_po.load_run("run"))


def test_a_loaded_policy_never_drops_its_shield_unasked():
    run, obs = quick("run", limit=5, shield=lambda obs, action: np.array([0.25, 1])), [[1.0], [-1.0]]
    assert run.policy.act(obs).tolist() == [[0.25, 1]] * 2
    with pytest.raises(InputError, match="--save works only"):
        safe_po.evaluate(run, shield=lambda obs, action: action, save=True)
    assert safe_po.evaluate(run, save=True, quiet=True).shield == "<lambda>"
    for load in (safe_po.load_policy, safe_po.evaluate, safe_po.record_video):
        with pytest.raises(InputError, match="Pass it again: shield="):
            load("run")
    with pytest.raises(InputError, match="Pass it again: shield="):
        safe_po.load_policy("run/policy.safetensors")
    assert 0.1 <= safe_po.load_policy("run", shield=gentle).episode().act([1.0])[0] <= 0.5
    assert safe_po.load_policy("run", shield="none").act([1.0])[1] < 1


def test_an_agent_gives_shielded_actions():
    env = Fragile()
    options = {"limit": 5, "steps": 200, "batch_size": 100, "eval_episodes": 2, "out": "run", "quiet": True}
    with safe_po.Agent("cpo", env.observation_space, env.action_space, shield=gentle, **options) as agent:
        while not agent.done:
            obs = env.reset()[0]
            for _ in range(10):
                agent.observe(*(result := env.step(agent.act(obs))))
                obs = result[0]
    assert agent.run.progress["cost.shield"][0] > 3


@pytest.mark.slow
def test_a_sweep_compares_runs_with_and_without_a_shield():
    swept = safe_po.sweep(
        "cpo", Reach, limit=5, shield=[gentle, "none"], steps=100, eval_episodes=2, out="s", quiet=True
    )
    assert [run.evaluation["stochastic"].shield for run in swept.runs] == ["gentle", None]
    assert len(swept.comparison.groups) == 2


@pytest.mark.parametrize("role", ["shield", "init"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: [np.nan, 0], "holds NaN"),
        (lambda: [0.2], r"has shape \(1,\) and not \(2,\)"),
        (lambda: [0.2, 1.01], "is out of bounds"),
        (lambda: None, "is no action"),
    ],
)
def test_a_fault_names_the_function_and_the_step_and_applies_nothing(role, fault, message):
    class Clock(Fragile):
        def _show(self):
            super()._show()
            return np.array([self.t / 10], np.float32)

        def step(self, action):
            assert self.t < 7
            return Reach.step(self, action)

    def faulty(obs, *_):
        return fault() if obs[0] > 0.65 else [0.2, 0]

    with pytest.raises(InputError, match=f"faulty, at step 7 of environment 0, .*{message}"):
        quick("run", env=Clock, limit=5, **{role: faulty})
    assert not Path("run").exists()


def test_an_action_that_rounding_takes_past_its_bound_lies_on_it():
    run = quick(
        "run", limit=5, shield=lambda obs, action: np.nextafter(np.float32([1, -1]), np.float32([2, -2]))
    )
    assert run.policy.act([1.0]).tolist() == [1, -1]


@pytest.mark.parametrize("action", [2, -1, 0.5])
def test_a_discrete_action_must_be_one_of_the_options(action):
    with pytest.raises(InputError, match="out of bounds"):
        quick("run", env=Arms, limit=0.3, shield=lambda obs, proposed: action)


@pytest.mark.slow
def test_the_barrier_example_prevents_every_violation():
    options = {
        "cost": f"{EXAMPLE}:violation",
        "steps": 5000,
        "batch_size": 2500,
        "log_std": 0,
        "eval_episodes": 0,
    }
    bare = quick("bare", "trpo", "Reacher-v5", **options)
    shielded = quick("run", "trpo", "Reacher-v5", shield=f"{EXAMPLE}:barrier", **options)
    assert shielded.progress["cost.violation"].max() == 0 < bare.progress["cost.violation"].min()
