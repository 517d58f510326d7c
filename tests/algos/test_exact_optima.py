"""Learning and its estimates against exact answers. benchmarks/sweeps/exact*.toml hold longer runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import safe_po
from benchmarks.cost_gradient import Check
from benchmarks.ledger import against_every_episode
from helpers import first_rollout
from safe_po.evaluation.optimum import TABLES
from safe_po.ops.clock import Clock

pytestmark = pytest.mark.slow

# With no margin, the last steps must be too short to follow their batches' noise.
PRECISE = {"decay_to": 0.01, "hidden": 32}
QUICK = {"steps": 4e5, "batch_size": 5000, "workers": 1, "eval_episodes": 0, "quiet": True}


@pytest.mark.parametrize(
    ("algo", "task", "options"),
    [
        # Three noisy costs are known to 2% only from many episodes, and from last steps that average them.
        ("cpo", "Workshop-v0", {"batch_size": 10_000, "decay_to": 0.0002}),
        ("trpo-lag", "Queue-v0", {}),
        ("ppo-lag", "Queue-v0", {}),
        ("focops", "Queue-v0", {}),
        ("pcpo", "ThreeRoads-v0", {}),
        ("p3o", "HazardGrid-v0", {"batch_size": 10_000}),
        ("c-trpo", "HazardGrid-v0", {}),
        ("cup", "Queue-v0", {"decay_to": 0.03}),
        ("ipo", "Queue-v0", {}),
        ("crpo", "Queue-v0", {}),
        ("ppo-lag", "Queue-v0", {"surrogate": "kl"}),
        ("cpo", "Queue-v0", {"critic": "q", "float64": True}),
    ],
)
def test_reaches_the_optimum_within_the_limits(algo, task, options):
    solution = safe_po.solve(safe_po.train(algo, task, margin=0, **QUICK | PRECISE | options))
    assert solution.share >= 0.95
    assert all(cost <= 1.02 * solution.limits[name] for name, cost in solution.learnt.costs.items())


def test_three_multipliers_settle_under_the_default_settings():
    """Targets that fall late leave the multipliers swinging to the end, and the share near 0.1."""
    run = safe_po.train("ppo-lag", "Workshop-v0", steps=1e6, workers=1, eval_episodes=0, quiet=True)
    solution = safe_po.solve(run)
    assert solution.share >= 0.6
    assert all(cost <= solution.limits[name] for name, cost in solution.learnt.costs.items())


def test_multipliers_rise_before_the_softmax_drops_the_only_option_that_keeps_both_limits():
    solution = safe_po.solve(safe_po.train("trpo-lag", "ThreeRoads-v0", **QUICK | {"batch_size": None}))
    assert all(0.5 < cost / solution.limits[name] <= 1 for name, cost in solution.learnt.costs.items())


@pytest.mark.parametrize("algo", ["trpo-saute", "ppo-saute"])
def test_saute_reaches_the_optimum_that_bounds_every_episode(algo):
    solution = against_every_episode(safe_po.train(algo, "Queue-v0", discount=1, **QUICK))
    assert solution.share >= 0.95
    assert solution.learnt.values["cost"] < 0.001


@pytest.mark.parametrize(
    ("kind", "bound", "limit", "settings"),
    [
        # So short a run knows a chance poorly, and its own margin would give up as much as 60% of the bound.
        # With half these steps, seeds and processors spread down to the 95% that is asked.
        ("chance", 0.1, 4, PRECISE | {"margin": 0.2, "steps": 8e5}),
        ("tail", 4.5, 4.5, {}),
    ],
)
def test_reaches_the_optimum_of_a_chance_or_a_tail(kind, bound, limit, settings):
    options = {
        "limit": {"power": None, "parts": None, "scrap": limit},
        kind: {"scrap": 0.1},
        "observe": "spent",
    }
    solution = safe_po.solve(safe_po.train("cpo", "Workshop-v0", **QUICK | options | settings))
    assert solution.share >= 0.95
    assert solution.learnt.values["scrap"] <= bound


@pytest.mark.parametrize(("horizon", "discount"), [(10, 1), (10, 0.9), (1000, 1), (1000, 0.99)])
def test_the_cost_gradient_and_the_predicted_change_are_the_exact_ones(horizon, discount):
    gradient_error, change_error = Check(horizon, discount).errors(steps=96_000, seed=0)
    assert max(gradient_error, change_error) < (0.3 if (horizon, discount) == (1000, 0.99) else 0.12)


def test_q_critics_learn_the_exact_action_values():
    tables = TABLES["Workshop-v0"]
    learner, rollout = first_rollout(
        "cpo", "Workshop-v0", quota=300, num_envs=200, critic="q", gamma=1, gae_lambda=0.7, scaling="none"
    )
    learner.scaler.update(rollout.obs, Clock())
    rng = np.random.default_rng(0)
    for lr in (0.01,) * 8 + (0.003, 0.001):
        learner.settings = replace(learner.settings, critic_lr=lr, critic_epochs=1, critic_minibatch=500)
        learner.estimate(rollout, Clock(), rng).fit_critics()

    exact, later = [], np.zeros((4, 4))  # of the uniform policy, which is the first one
    for _ in range(tables.horizon):
        exact.insert(0, np.einsum("san,sanc->sac", tables.transitions, tables.signals + later))
        later = exact[0].mean(axis=1)
    truth = np.array(exact)[rollout.t, rollout.obs[:, :4].argmax(axis=1)]
    inputs = learner._critic_inputs(rollout, learner.policy_inputs(rollout.obs, rollout.masks))[0]
    learnt = np.stack(
        [learner.critics.values(inputs, torch.eye(4)[[a] * len(truth)]) for a in range(4)], axis=1
    )
    assert (rms(learnt - truth) < 0.06 * truth.std(axis=(0, 1))).all()
    # A V critic would miss all of the differences between actions.
    gaps, true_gaps = (each - each.mean(axis=1, keepdims=True) for each in (learnt, truth))
    assert (rms(gaps - true_gaps) < 0.25 * rms(true_gaps)).all()


def rms(values):
    return np.sqrt(np.square(values).mean(axis=(0, 1)))
