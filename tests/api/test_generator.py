"""Rollouts and batches outside a run."""

import numpy as np
import pytest
import torch

import safe_po
from safe_po import InputError, parts
from toys import Arms, Reach


def test_the_generator_plays_a_torch_policy_alike_at_any_worker_count():
    policy = parts.GaussianPolicy(parts.mlp([1, 4, 2]), 2, log_std=-20)
    rollouts = []
    for workers in (1, 2):
        with parts.RolloutGenerator(
            Reach, constraints=[safe_po.Constraint("cost", limit=4)], workers=workers
        ) as g:
            rollouts.append(g.collect(policy, 320, seed=1))
            batch = g.batch(rollouts[-1], policy)
    np.testing.assert_array_equal(*(rollout.signals for rollout in rollouts))
    torch.testing.assert_close(batch.actions, policy(batch.obs).mean)
    assert batch.costs * 4 == pytest.approx(rollouts[0].signals[:, 1].sum() / 32)


@pytest.mark.parametrize(
    "policy",
    [parts.GaussianPolicy(parts.mlp([1, 2]), 2), parts.CategoricalPolicy(parts.mlp([3, 2]), [2]), None],
)
def test_the_generator_names_the_policy_that_it_needs(policy):
    with (
        parts.RolloutGenerator(Arms, workers=1) as generator,
        pytest.raises(InputError, match="maps 1 inputs"),
    ):
        generator.collect(policy)
