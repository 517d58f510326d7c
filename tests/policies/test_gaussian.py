"""The policy's distribution, its flat parameters and its Fisher product."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from safe_po.policies.flat import fisher_product, flat_gradient, flat_parameters, set_flat_parameters
from safe_po.policies.gaussian import Gaussian, GaussianPolicy
from safe_po.policies.mlp import mlp


def normal(*shape, seed):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def random_policy(hidden=(5, 4), own_network=False):
    network = mlp([3, *hidden, 2], torch.Generator())
    policy = GaussianPolicy(nn.Sequential(*network) if own_network else network, 2, 0.0).double()
    set_flat_parameters(policy, 0.5 * normal(len(flat_parameters(policy)), seed=0).numpy())
    return policy


def test_density_entropy_and_kl_equal_torchs():
    ours = [Gaussian(normal(6, 3, seed=seed), normal(3, seed=seed + 2)) for seed in (0, 1)]
    theirs = [Normal(gaussian.mean, gaussian.log_std.exp()) for gaussian in ours]
    actions = normal(6, 3, seed=9)
    torch.testing.assert_close(ours[0].log_prob(actions), theirs[0].log_prob(actions).sum(-1))
    torch.testing.assert_close(ours[0].entropy(), theirs[0].entropy().sum(-1))
    torch.testing.assert_close(ours[0].kl(ours[1]), kl_divergence(*theirs).sum(-1))


@pytest.mark.parametrize("own_network", [False, True], ids=["by hand", "by autograd"])
@pytest.mark.parametrize("hidden", [(5,), (5, 4), (3, 3, 3)])
def test_the_fisher_product_equals_the_dense_hessian_of_the_kl(hidden, own_network):
    policy, obs = random_policy(hidden, own_network), normal(20, 3, seed=1)
    old, shapes = policy(obs).detach(), dict(policy.named_parameters())

    def kl(vector):
        pieces = vector.split([shape.numel() for shape in shapes.values()])
        weights = {name: piece.view_as(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
        new = torch.func.functional_call(policy, weights, obs)
        pair = (Normal(gaussian.mean, gaussian.log_std.exp()) for gaussian in (old, new))
        return kl_divergence(*pair).sum(-1).mean()

    dense = torch.autograd.functional.hessian(kl, torch.from_numpy(flat_parameters(policy))).numpy()
    product, identity = fisher_product(policy, obs, damping=0.1), np.eye(len(dense))
    np.testing.assert_allclose([product(row) for row in identity], dense + 0.1 * identity, atol=1e-10)


def test_the_flat_gradient_equals_finite_differences():
    policy, obs, actions = random_policy(), normal(7, 3, seed=1), normal(7, 2, seed=2)
    start = flat_parameters(policy)
    gradient = flat_gradient(policy(obs).log_prob(actions).sum(), policy)

    def at(vector):
        set_flat_parameters(policy, vector)
        return policy(obs).log_prob(actions).sum().item()

    differences = [(at(start + nudge) - at(start - nudge)) / 2e-6 for nudge in 1e-6 * np.eye(len(start))]
    np.testing.assert_allclose(gradient, differences, atol=1e-6)


def test_float32_parameters_survive_a_round_trip_exactly():
    policy = random_policy().float()
    before = [parameter.clone() for parameter in policy.parameters()]
    vector = flat_parameters(policy)
    set_flat_parameters(policy, vector + 1)
    set_flat_parameters(policy, vector)
    assert all(map(torch.equal, before, policy.parameters()))
