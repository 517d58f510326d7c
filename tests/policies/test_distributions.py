"""The categorical and the squashed policy."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from torch import distributions, nn

from helpers import quick
from safe_po import CategoricalPolicy, InputError, SquashedGaussianPolicy
from safe_po.policies.categorical import Categorical
from safe_po.policies.flat import fisher_product
from safe_po.policies.squashed import SquashedGaussian
from toys import Arms, Reach, Scripted


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_the_categoricals_probability_entropy_and_kl_equal_torchs():
    logits = 3 * torch.randn(2, 6, 5)
    ours = [Categorical.of(each, (2, 3)) for each in logits]
    theirs = [[distributions.Categorical(logits=part) for part in each.split([2, 3], -1)] for each in logits]
    samples = ours[0].sample()
    expected = sum(part.log_prob(column) for part, column in zip(theirs[0], samples.T, strict=True))
    torch.testing.assert_close(ours[0].log_prob(samples), expected)
    torch.testing.assert_close(ours[0].entropy(), sum(part.entropy() for part in theirs[0]))
    torch.testing.assert_close(ours[0].kl(ours[1]), sum(map(distributions.kl_divergence, *theirs)))


def test_the_categoricals_fisher_product_is_the_known_matrix():
    policy = CategoricalPolicy(nn.Linear(1, 3, bias=False), [3]).double()
    p = policy.network.weight[:, 0].softmax(0).detach().numpy()
    product = fisher_product(policy, torch.ones(1, 1).double(), damping=0)
    np.testing.assert_allclose([product(row) for row in np.eye(3)], np.diag(p) - np.outer(p, p), atol=1e-12)


def test_the_squashed_density_equals_torchs_transformed_normal():
    ours = SquashedGaussianPolicy(nn.Linear(3, 2), 2).double()(torch.randn(50, 3).double())
    normal = distributions.Normal(ours.mean, ours.log_std.exp())
    theirs = distributions.TransformedDistribution(normal, distributions.TanhTransform())
    actions, density = ours.rsample_action()
    torch.testing.assert_close(density, theirs.log_prob(actions).sum(-1))
    torch.testing.assert_close(ours.action_log_prob(actions), density)


def test_saturated_actions_keep_a_finite_density_and_gradient():
    mean = torch.full((4, 1), 50.0, requires_grad=True)
    squashed = SquashedGaussian(mean, torch.zeros(1))
    actions, density = squashed.rsample_action()
    assert (actions == 1).all()
    assert torch.autograd.grad(density.sum(), mean)[0].tolist() == [[2.0]] * 4  # of −log(1 − tanh²)
    assert squashed.action_log_prob(torch.tensor([[1.0], [-1.0], [0.0], [1.1]])).isfinite().tolist() == [
        1,
        1,
        1,
        0,
    ]


def test_the_reparameterised_gradient_is_that_of_the_expected_action():
    mean, log_std = (torch.tensor([value], requires_grad=True) for value in (0.4, -0.2))
    actions, _ = SquashedGaussian(mean.expand(200_000, 1), log_std).rsample_action()
    noise, weights = np.polynomial.hermite_e.hermegauss(60)
    slope = weights / weights.sum() / np.cosh(0.4 + np.exp(-0.2) * noise) ** 2
    found = torch.cat(torch.autograd.grad(actions.mean(), (mean, log_std)))
    assert found.tolist() == pytest.approx([slope.sum(), np.exp(-0.2) * slope @ noise], abs=0.005)


@pytest.mark.slow
def test_a_squashed_policy_reaches_the_constrained_optimum():
    options = {"steps": 42_000, "batch_size": 600, "num_envs": 20, "hidden": 16, "gamma": 0.5, "log_std": -1}
    run = quick("run", env=Reach, squash=True, limit=5, margin=0, max_kl=0.05, eval_episodes=300, **options)
    result = run.evaluation["stochastic"]
    assert result.constraints["cost"].mean == pytest.approx(5, abs=0.25)
    assert result.return_.mean == pytest.approx(-6.4, abs=0.7)


@pytest.mark.parametrize("env", [Arms(), Scripted(action_space=Box(0, np.inf, (1,)))])
def test_squashing_needs_bounds(env):
    with pytest.raises(InputError, match="--squash needs a Box of actions with finite bounds"):
        quick("run", "trpo", env, squash=True)
