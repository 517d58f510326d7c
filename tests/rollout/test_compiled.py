"""The compiled player, held to the plain one."""

import os
import subprocess
import sys
from contextlib import closing
from dataclasses import fields, replace

import numpy as np
import pytest
import torch

from helpers import SAFE_PO
from safe_po import Constraint
from safe_po.planning.training import make_plan
from safe_po.rollout.collector import Collector
from safe_po.rollout.compiled import CompiledCollector, _tanh
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_collector
from safe_po.training.assembly import build_learner
from safe_po_envs.tasks import TASKS
from toys import CHEETAH, HOPPER, effort

NAVIGATION = ["PointGoal1-v0", "PointButton1-v0", "CarPush1-v0"]


def problem_and_actor(env, **options):
    """With random weights and scaling, which a new policy lacks."""
    plan = make_plan({"algo": "cpo", "env": env, "max_episode_steps": 12} | options)
    learner, generator = build_learner(plan), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in learner.policy.network.parameters():
            parameter.normal_(0, 0.1, generator=generator)
    scaling = learner.scaler.policy
    return plan.problem, learner.snapshot(replace(scaling, mean=scaling.mean + 0.1, std=30 * scaling.std))


def collect(problem, request, compiled, prepare=lambda envs: None):
    with closing(collector := open_collector(problem, numbers := range(request.num_envs))):
        assert isinstance(collector, CompiledCollector)
        assert collector._suits(request)
        collector = collector if compiled else Collector(problem, collector.envs, numbers)
        prepare(collector.envs)
        return collector.collect(request)


def assert_alike(problem, request, tolerance, **how):
    fast, plain = (collect(problem, request, compiled, **how) for compiled in (True, False))
    for field in fields(plain):
        ours, theirs = getattr(fast, field.name), getattr(plain, field.name)
        np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=tolerance, strict=True)
    return fast


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.robot] + NAVIGATION)
def test_every_robots_task_plays_as_under_the_plain_player(task):
    problem, actor = problem_and_actor(task, float64=True)
    assert len(assert_alike(problem, Request(actor, (1,), 3, quota=20), 1e-5).lengths) >= 6


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"squash": True},
        {"action_repeat": 5},
        {"hidden": [5, 70, 3]},
        {"cost": effort, "limit": "effort=1"},
        {"metric": "max:velocity"},
    ],
)
def test_every_kind_of_policy_does(options, deterministic):
    problem, actor = problem_and_actor(HOPPER, **options)
    assert_alike(problem, Request(actor, (2,), 3, quota=20, deterministic=deterministic), 1e-3)


def test_falls_and_new_blocks_of_noise_come_at_the_same_steps():
    problem, actor = problem_and_actor(HOPPER, float64=True, max_episode_steps=1000)
    rollout = assert_alike(problem, Request(actor, (3,), 2, quota=600), 1e-3)
    assert rollout.terminated.all()


def test_an_action_is_held_across_blocks_of_noise():
    problem, actor = problem_and_actor(
        "PointCircle1-v0", float64=True, max_episode_steps=300, action_repeat=7
    )
    played = collect(problem, Request(actor, (3,), 2, quota=600), compiled=True)
    changes = np.diff(played.samples[:, 0], prepend=0) != 0
    assert (changes == (played.t % 7 == 0)).all()


def remembering(step):
    step.state["seen"] = step.state.get("seen", 0) + step.info["velocity"]
    change = np.abs(step.action - step.prev_action).sum() + (step.next_obs - step.obs).sum()
    return (
        step.state["seen"]
        + change
        + step.t
        + step.reward
        + step.dt
        + 7 * step.terminated
        + 9 * step.truncated
    )


def late_height(step):
    try:
        return step.data.qpos[1] if step.t > 260 or step.terminated else 0
    except Exception:
        return -1


@pytest.mark.slow
@pytest.mark.parametrize("cost", [remembering, late_height])
@pytest.mark.parametrize("env", [CHEETAH, HOPPER])
def test_costs_that_are_measured_many_steps_at_once_are_those_measured_one_by_one(env, cost):
    problem, actor = problem_and_actor(env, cost=cost, limit=f"{cost.__name__}=1", max_episode_steps=270)
    rollouts = []
    for stepwise in (False, True):
        with closing(open_collector(problem, range(2))) as collector:
            collector._costs.is_stepwise = stepwise
            rollouts.append(collector.collect(Request(actor, (5,), 2, quota=500)))
            assert collector._costs.is_stepwise == (stepwise or cost is late_height)
    assert rollouts[0].signals[:, -1].any()
    assert (rollouts[0].signals == rollouts[1].signals).all()


def test_a_step_that_a_cost_function_kept_can_be_looked_at():
    kept = []
    problem, actor = problem_and_actor(
        HOPPER, constraints=[Constraint("own", cost=lambda s: kept.append(s) or 0, limit=1)]
    )
    collect(problem, Request(actor, (6,), 1), compiled=True)
    assert "MjData" in repr(kept[-1])


def test_divergence_is_caught():
    def unsettle(envs):
        envs.physics(0)[0].actuator_gear[:, 0] *= 1e9

    problem, actor = problem_and_actor(CHEETAH)
    rollout = assert_alike(problem, Request(actor, (4,), 3), 0, prepare=unsettle)
    assert (len(rollout.diverged_lengths), len(rollout.obs)) == (3, 0)


def test_tanh():
    x = np.r_[np.linspace(-25, 25, 20_001), np.geomspace(1e-300, 1e300, 601), -np.inf]
    assert list(map(_tanh, x)) == pytest.approx(np.tanh(x), abs=1e-12, rel=0)


@pytest.mark.slow
def test_it_needs_no_compiler_and_a_second_process_compiles_nothing(tmp_path):
    variables = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "NUMBA_DEBUG_CACHE": "1",
        "PATH": "",
    }
    flags = f"train --algo cpo --env {HOPPER} --steps 100 --eval-episodes 0 --workers 1 --overwrite --out run"
    first, second = (
        subprocess.check_output(
            [*SAFE_PO, *flags.split()], env=variables, stderr=subprocess.STDOUT, text=True
        )
        for _ in range(2)
    )
    assert "_play" in "".join(line for line in first.splitlines() if "data saved" in line)
    assert "data loaded" in second
    assert "data saved" not in second


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    program = f"import gymnasium, safe_po_envs; gymnasium.make('safe_po/{HOPPER}').reset()"
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache")}
    assert subprocess.run([sys.executable, "-c", program], env=variables).returncode == 0
