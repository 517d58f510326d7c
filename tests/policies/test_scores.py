import numpy as np
import pytest
import torch

from safe_po import InputError
from safe_po.parts import (
    CategoricalPolicy,
    GaussianPolicy,
    fisher_product,
    flat_gradient,
    mlp,
    score_gradients,
)

OBS = torch.randn(5, 3, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def network(outputs):
    return mlp([3, 6, outputs], torch.Generator().manual_seed(1))


def gaussian():
    """With the nodes and weights of a quadrature that is exact for products of two scores."""
    policy = GaussianPolicy(network(2), 2).double()
    nodes, weights = map(torch.from_numpy, np.polynomial.hermite_e.hermegauss(3))
    noise, chances = torch.cartesian_prod(nodes, nodes), torch.outer(weights, weights).flatten() / (2 * np.pi)
    actions = policy(OBS).mean[:, None] + policy.log_std.exp() * noise
    return policy, OBS.repeat_interleave(9, 0), actions.detach().reshape(-1, 2), chances.repeat(5)


def categorical():
    policy = CategoricalPolicy(network(5), [2, 3]).double()
    obs, actions = (
        OBS.repeat_interleave(6, 0),
        torch.cartesian_prod(torch.arange(2), torch.arange(3)).repeat(5, 1),
    )
    return policy, obs, actions, policy(obs).log_prob(actions).exp().detach()


@pytest.mark.parametrize("make", [gaussian, categorical])
def test_the_scores_mean_outer_product_is_the_fisher_matrix(make):
    policy, obs, actions, chances = make()
    scores = score_gradients(policy, obs, actions)
    fisher = (scores.T * chances / len(OBS) @ scores).numpy()
    vector = np.random.default_rng(0).normal(size=len(fisher))
    np.testing.assert_allclose(fisher_product(policy, OBS, 0.0)(vector), fisher @ vector, atol=1e-10)
    np.testing.assert_allclose(scores[7], flat_gradient(policy(obs).log_prob(actions)[7], policy), atol=1e-12)


def test_frozen_parameters_have_no_column_and_too_many_scores_are_refused():
    policy, obs, actions, _ = gaussian()
    policy.network.requires_grad_(False)
    assert score_gradients(policy, obs, actions).shape == (45, 2)
    with pytest.raises(InputError, match="a minibatch at a time"):
        score_gradients(policy, obs[:1].expand(10**9, 3), actions[:1].expand(10**9, 2))
