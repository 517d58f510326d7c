"""The NumPy actor, and the policy as users hold it."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, MultiDiscrete
from scipy.integrate import trapezoid
from scipy.stats import chisquare, kstest

from helpers import first_rollout, quick
from safe_po import GaussianPolicy, Policy, SquashedGaussianPolicy, load_policy
from safe_po.ops.clock import Clock
from safe_po.policies.actor import Actor
from safe_po.policies.flat import snapshot
from safe_po.policies.heads import Continuous
from safe_po.policies.layout import Numbers
from safe_po.policies.mlp import mlp
from safe_po.policies.scaling import Scaling
from toys import Scripted, Shows

RNG = np.random.default_rng(0)


def test_the_workers_actor_is_the_learners_policy():
    learner, rollout = first_rollout(env="SafetyHopperVelocity-v1", quota=100)
    learner.learn(rollout, Clock(0, 0.01), RNG)
    actor = learner.actor()
    with torch.no_grad():
        means = learner.policy(torch.from_numpy(actor.network.scaling(rollout.obs)).float()).mean
    assert means.abs().max() > 0.05
    np.testing.assert_allclose(actor.outputs(rollout.obs), means, atol=1e-5)


def reloaded(env, **options):
    policy = load_policy(quick("run", "trpo", env, max_kl=0.05, **options).path)
    policy._rng = np.random.default_rng(0)
    return policy


@pytest.mark.parametrize("squash", [False, True])
def test_a_trained_policys_density_is_that_of_its_own_actions(squash):
    env = Scripted(lambda env: {"reward": env.action[0]}, action_space=Box(2, 10, (1,), np.float64))
    policy, grid = reloaded(env, squash=squash, log_std=-0.5 if squash else -2.5), np.linspace(2, 10, 4001)
    density = np.exp(policy.log_prob(np.ones((len(grid), 1)), grid[:, None]))
    assert trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    actions = policy.act(np.ones((3000, 1)), deterministic=False)[:, 0]
    assert kstest(actions, lambda x: np.interp(x, grid, density.cumsum() / density.sum())).pvalue > 0.01
    assert np.isfinite(policy.log_prob([1], [10.1])) != squash


def test_a_trained_policys_probabilities_are_those_of_its_own_choices():
    policy = reloaded(Shows(Box(0, 1, (1,)), MultiDiscrete([2, 3]), lambda obs, action: action.sum()))
    every = [(first, second) for first in range(2) for second in range(3)]
    probabilities = np.exp(policy.log_prob([[0.5]] * 6, every))
    counts = np.bincount(policy.act(np.full((5000, 1), 0.5), deterministic=False) @ [3, 1])
    assert probabilities.max() > 2 * probabilities.min()
    assert chisquare(counts, 5000 * probabilities).pvalue > 0.01
    assert tuple(policy.act([0.5])) == every[probabilities.argmax()]


def test_squashed_actions_never_leave_uneven_bounds():
    space = Box(np.float32([-0.1, 2]), np.float32([0.3, 70]))
    policy = reloaded(Shows(Box(0, 1, (1,)), space), squash=True, log_std=3)
    assert all(map(space.contains, policy.act(np.zeros((500, 1)), deterministic=False)))


@pytest.mark.parametrize("squashed", [False, True])
def test_a_policys_density_equals_torchs_even_at_the_bounds(squashed):
    torch_policy = (SquashedGaussianPolicy if squashed else GaussianPolicy)(mlp([1, 2], torch.Generator()), 2)
    head = Continuous(np.full(2, 2.0), np.full(2, 6.0), squashed)
    actor = snapshot(
        torch_policy,
        partial(Actor, Numbers(shape=(1,), dtype="float64"), head=head),
        None,
        Scaling.identity(1),
    )
    unit = torch.tensor([[0.3, -0.9], [1, 0], [-1, 1], [1.5, 0]], dtype=torch.float64)
    reference = torch_policy.double()(torch.ones(4, 1).double())
    expected = (reference.action_log_prob if squashed else reference.log_prob)(unit).detach() - 2 * np.log(2)
    np.testing.assert_allclose(Policy(actor).log_prob(np.ones((4, 1)), 4 + 2 * unit), expected, rtol=1e-6)
