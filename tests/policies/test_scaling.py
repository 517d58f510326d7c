"""Running moments, and the scaling that follows them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import first_rollout
from safe_po.ops.clock import Clock
from safe_po.policies.scaling import Moments
from toys import Scripted


@given(st.integers(1, 29), st.sampled_from([0.0, 1e6]))
def test_merged_moments_equal_those_of_all_rows(cut, offset):
    rows = np.random.default_rng(cut).normal(offset, [1, 100], (30, 2))
    merged = Moments.of(rows[:cut]).merged(Moments.of(rows[cut:]))
    assert merged.count == 30
    assert merged.mean == pytest.approx(rows.mean(axis=0))
    assert merged.variance == pytest.approx(rows.var(axis=0))


RNG = np.random.default_rng(0)


def test_new_observation_statistics_move_neither_the_policy_nor_the_critics():
    env = Scripted(lambda env: {"reward": env.t * float(env.action[0]), "cost": env.luck}, offset=1000)
    learner, rollout = first_rollout("cpo", env, 100, limit=50)
    learner.learn(rollout, Clock(0, 0.01), RNG)
    before, values = learner.actor(), learner.estimate(rollout, Clock(), RNG).values
    learner.scaler.update(5 * rollout.obs - 3990, Clock())
    after = learner.actor()
    assert after.network.scaling.std > 2 * before.network.scaling.std
    assert np.ptp(before.outputs(rollout.obs)) > 0.01
    far_and_near = np.vstack((rollout.obs, 2 * rollout.obs))
    np.testing.assert_allclose(after.outputs(far_and_near), before.outputs(far_and_near), atol=1e-5)
    np.testing.assert_allclose(learner.estimate(rollout, Clock(), RNG).values, values, atol=1e-4)
