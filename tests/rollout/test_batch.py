import numpy as np
import pytest
import torch
from scipy.stats import norm

from helpers import first_rollout
from safe_po import Constraint
from safe_po.nets.gaussian import Gaussian
from toys import Scripted

RNG = np.random.default_rng(0)


def test_only_a_timed_out_episodes_reward_bootstraps_and_from_its_true_last_observation():
    env = Scripted(
        lambda env: {"terminated": env.t == 2 and env.luck < 0.5, "cost": 2.0}, horizon=3, offset=1000
    )
    learner, rollout = first_rollout("cpo", env, limit=1, gamma=0.5, gae_lambda=0, cost_gamma=1)
    assert set(rollout.terminated) == {True, False}
    learner.scaler.update(rollout.obs, 0)
    # Both critics value a state at its scaled observation.
    learner.critics.values = lambda inputs, mix: inputs[:, :1].double().numpy().repeat(2, axis=1)
    targets = learner.estimate(rollout, 0, RNG)[3][2::3]
    scaled_last = (1003 - 1001) / np.std([0, 1, 2])
    assert targets[:, 0] == pytest.approx(np.where(rollout.terminated, 1, 1 + 0.5 * scaled_last))
    assert (targets[:, 1] == 2).all()


def test_each_cost_has_its_own_gamma_and_lambda():
    constraints = [
        Constraint("cost", limit=1, gamma=0.5, gae_lambda=1),
        Constraint("watched", cost="info:cost", limit=None),
        Constraint("other", cost="info:cost", limit=1, gamma=1, gae_lambda=0.1),
    ]
    env = Scripted(lambda env: {"cost": 1.0}, horizon=3)
    learner, rollout = first_rollout("cpo", env, constraints=constraints, gamma=0.9, gae_lambda=1)
    assert learner.estimate(rollout, 0, RNG)[3][0] == pytest.approx([2.71, 1.75, 1.11])


@pytest.mark.parametrize(("horizon", "discount"), [(10, 1.0), (1000, 1.0), (10, 0.9), (1000, 0.999)])
def test_the_predicted_change_of_episode_cost_is_the_real_one(horizon, discount):
    # A step costs 1 if its action is positive, so moving the mean changes the episode cost by a known amount.
    env = Scripted(lambda env: {"cost": float(env.action[0] > 0)}, horizon=horizon)
    learner, rollout = first_rollout(
        "cpo", env, 2000, limit=7, discount=discount, cost_gae_lambda=0, log_std=-1
    )
    batch = learner.estimate(rollout, 0, RNG)[0]
    shift = 0.2
    moved = Gaussian(batch.old.mean + shift * np.exp(-1), batch.old.log_std)
    real = (norm.cdf(shift) - 0.5) * (discount ** np.arange(horizon)).sum()
    assert batch.changes(moved)[1].item() * batch.units[0] == pytest.approx(real, rel=0.05)


def test_new_observation_statistics_move_neither_the_policy_nor_the_critics():
    env = Scripted(lambda env: {"reward": env.t * float(env.action[0]), "cost": env.luck}, offset=1000)
    learner, rollout = first_rollout("cpo", env, 100, limit=50)
    learner.learn(rollout, 0, RNG)
    before, values = learner.actor(), learner.estimate(rollout, 0, RNG)[2]
    learner.scaler.update(5 * rollout.obs - 3990, 0)
    after = learner.actor()
    assert after.network.scaling.std > 2 * before.network.scaling.std
    assert np.ptp(before.outputs(rollout.obs)) > 0.01
    far_and_near = np.vstack((rollout.obs, 2 * rollout.obs))
    np.testing.assert_allclose(after.outputs(far_and_near), before.outputs(far_and_near), atol=1e-5)
    np.testing.assert_allclose(learner.estimate(rollout, 0, RNG)[2], values, atol=1e-4)


def test_the_workers_actor_is_the_learners_policy():
    learner, rollout = first_rollout(env="SafetyHopperVelocity-v1", quota=100)
    learner.learn(rollout, 0, RNG)
    actor = learner.actor()
    with torch.no_grad():
        means = learner.policy(torch.from_numpy(actor.network.scaling(rollout.obs)).float()).mean
    assert means.abs().max() > 0.05
    np.testing.assert_allclose(actor.outputs(rollout.obs), means, atol=1e-5)
