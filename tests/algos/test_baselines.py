"""CUP, IPO, CRPO and Sauté, on worked numbers."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from helpers import Controlled, first_rollout, policy_and_batch
from safe_po.algos.cup import projection_loss
from safe_po.algos.ipo import barrier_slope
from safe_po.ops.clock import Clock
from safe_po.policies.gaussian import Gaussian
from toys import Scripted


def advantages_given_to_the_step(algo, costs, **settings):
    """With two constraints, whose advantages are ±2 and ±0.5."""
    policy, batch = policy_and_batch(cost="info:second", limit={"cost": 5, "second": 5})
    algorithm = Controlled(algo, policy, ({"margin": 0, "integral_gain": 0} | settings))
    algorithm.algorithm._inner = SimpleNamespace(
        update=lambda batch: {"advantages": batch.advantages.tolist()}
    )
    worked = {
        "advantages": torch.tensor([1.0, -1.0]),
        "cost_advantages": torch.tensor([[2, -0.5], [-2, 0.5]]),
    }
    batch = algorithm.controller.observe(replace(batch, costs=np.array(costs)), Clock(0, 0.01))
    return algorithm.algorithm.update(replace(batch, **worked))["advantages"]


def test_cups_projection_loss():
    played, actions = Gaussian(torch.zeros(2, 1), torch.zeros(1)), torch.tensor([[1.0], [-1.0]])
    batch = replace(
        policy_and_batch()[1],
        old=Gaussian(torch.full((2, 1), 0.3), torch.zeros(1)),
        actions=actions,
        old_log_prob=played.log_prob(actions),
        advantages=torch.tensor([2.0, -1.0]),
    )
    loss = projection_loss(batch, Gaussian(torch.full((2, 1), 0.1), torch.zeros(1)))
    assert loss.item() == pytest.approx(0.2**2 / 2 + (2 * math.exp(0.095) - math.exp(-0.105)) / 2)


@pytest.mark.parametrize(("cost", "sign"), [(0.1, 1), (3, -1)])
def test_cups_projection_undoes_the_rise_in_cost_only_over_the_limit(cost, sign):
    policy, batch = policy_and_batch()
    Controlled("cup", policy, ({"minibatch": 64})).update(replace(batch, costs=np.array([cost])))
    assert np.sign(batch.changes(policy(batch.obs))[1].item()) == sign


def test_cups_whole_step_stays_within_its_bound_however_large_the_multiplier():
    policy, batch = policy_and_batch()
    cup = Controlled("cup", policy, {"minibatch": 64, "kp": 50})
    metrics = cup.update(replace(batch, costs=np.array([3])))
    assert metrics["multiplier.cost"] > 20
    assert 0.5 < batch.kl(policy(batch.obs)).item() / cup.settings.step.max_kl <= 1


def test_ipos_slope_is_that_of_the_log_barrier_and_goes_on_smoothly():
    room, step = np.array([0.11, 0.5, 2]), 1e-6
    assert barrier_slope(room, 10) == pytest.approx(
        (np.log(room) - np.log(room - step)) / 10 / step, rel=1e-4
    )
    assert barrier_slope(np.array([0.1, 0.099, 0, -0.3]), 10) == pytest.approx([1, 1.01, 2, 5])


def test_ipo_weighs_each_cost_by_its_own_barrier():
    gain = (1 - 0.2 + 0.5) / 1.7  # the slopes at rooms of 0.5 and 0.2
    assert advantages_given_to_the_step("ipo", [0.5, 0.8], barrier=10) == pytest.approx([gain, -gain])


@pytest.mark.parametrize(
    ("costs", "expected"),
    [([0.9, 1.05], [1, -1]), ([1.3, 1.2], [-1, 1]), ([1.2, 1.3], [1, -1]), ([1.2, 0], [-1, 1])],
)
def test_crpo_follows_the_reward_or_the_worst_cost(costs, expected):
    assert advantages_given_to_the_step("crpo", costs, tolerance=0.1) == pytest.approx(expected)


@pytest.mark.parametrize("algo", ["trpo-saute", "ppo-saute"])
def test_saute_sees_its_budget_and_is_punished_from_the_step_that_passes_any_limit(algo):
    env = Scripted(lambda env: {"reward": env.t + 1.0, "cost": 1.0}, horizon=5)
    costs = [{"name": "late", "cost": lambda step: 2.0 * (step.t == 3), "limit": 1}]
    learner, played = first_rollout(algo, env, limit={"cost": 4}, constraints=costs, overspent_penalty=2)
    assert played.obs[:5, 1:].tolist() == [[0, 0], [0.25, 0], [0.5, 0], [0.75, 0], [1, 2]]
    assert learner.prepare(played, Clock()).signals[:5, 0].tolist() == [1, 2, 3, -8, -8]
    assert played.signals[:5, 0].tolist() == [1, 2, 3, 4, 5]  # which the log is made from
