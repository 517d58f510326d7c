import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from helpers import first_rollout, policy_and_batch
from safe_po import Constraint
from safe_po.algos.batch import gae
from safe_po.ops.clock import Clock
from safe_po.policies.gaussian import Gaussian
from toys import Scripted

RNG = np.random.default_rng(0)


def test_only_a_timed_out_episodes_reward_bootstraps_and_from_its_true_last_observation():
    env = Scripted(
        lambda env: {"terminated": env.t == 2 and env.luck < 0.5, "cost": 2.0}, horizon=3, offset=1000
    )
    learner, rollout = first_rollout("cpo", env, limit=1, gamma=0.5, gae_lambda=0, cost_gamma=1)
    assert set(rollout.terminated) == {True, False}
    learner.scaler.update(rollout.obs, Clock())
    # Both critics value a state at its scaled observation.
    learner.critics.values = lambda inputs, mix: inputs[:, :1].double().numpy().repeat(2, axis=1)
    targets = learner.estimate(rollout, Clock(), RNG).targets[2::3]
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
    assert learner.estimate(rollout, Clock(), RNG).targets[0] == pytest.approx([2.71, 1.75, 1.11])


@pytest.mark.parametrize(("horizon", "discount"), [(10, 1.0), (1000, 1.0), (10, 0.9), (1000, 0.999)])
def test_the_predicted_change_of_episode_cost_is_the_real_one(horizon, discount):
    # A step costs 1 if its action is positive, so moving the mean changes the episode cost by a known amount.
    env = Scripted(lambda env: {"cost": float(env.action[0] > 0)}, horizon=horizon)
    learner, rollout = first_rollout(
        "cpo", env, 2000, limit=7, discount=discount, cost_gae_lambda=0, log_std=-1
    )
    batch = learner.estimate(rollout, Clock(), RNG).batch()
    shift = 0.2
    moved = Gaussian(batch.old.mean + shift * np.exp(-1), batch.old.log_std)
    real = (norm.cdf(shift) - 0.5) * (discount ** np.arange(horizon)).sum()
    assert batch.changes(moved)[1].item() * batch.units[0] == pytest.approx(real, rel=0.05)


def test_gae_on_worked_numbers_with_both_endings():
    # Two episodes of two steps. The first terminates; the second is cut short, with a value of 8 to follow.
    signals = np.array([[1.0, 0], [2, 1], [3, 1], [4, 0]])
    values = np.array([[1.0, 2], [4, 1], [2, 3], [6, 1]])
    final = np.array([[0.0, 0], [8, 0]])
    advantages = gae(signals, values, np.array([2, 2]), final, np.array([0.5, 1.0]), np.array([0.5, 0.8]))
    # Reward: δ = 2, −2, 4, 2 and γλ = 0.25. Cost: δ = −1, 0, −1, −1 and γλ = 0.8.
    assert pytest.approx(np.array([[1.5, -2, 4.5, 2], [-1, 0, -1.8, -1]])) == advantages.T


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.floats(0, 1), st.floats(0, 1))
def test_gae_equals_its_defining_sum(lengths, gamma, lam):
    rng = np.random.default_rng(sum(lengths))
    rewards, values, final = rng.normal(size=sum(lengths)), rng.normal(size=sum(lengths)), rng.normal(size=5)
    expected = []
    for episode, rows in enumerate(np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])):
        deltas = rewards[rows] + gamma * np.append(values[rows][1:], final[episode]) - values[rows]
        expected += [sum((gamma * lam) ** k * d for k, d in enumerate(deltas[t:])) for t in range(len(rows))]
    final = final[: len(lengths), None]
    result = gae(
        rewards[:, None], values[:, None], np.array(lengths), final, np.array([gamma]), np.array([lam])
    )
    assert result[:, 0] == pytest.approx(expected, abs=1e-9)


def test_gae_refuses_lengths_that_do_not_add_up():
    with pytest.raises(ValueError, match="sum to 3"):
        gae(np.ones((4, 1)), np.ones((4, 1)), np.array([3]), np.ones((1, 1)), np.ones(1), np.ones(1))


def test_the_rewards_advantages_are_standardised_and_a_costs_are_only_centred():
    def batch(scale):
        env = Scripted(lambda env: dict.fromkeys(("reward", "cost"), scale * (1 + env.luck)))
        return policy_and_batch(env=env)[1]

    plain, larger = batch(1), batch(10)
    assert (larger.advantages.mean(), larger.advantages.std(correction=0)) == pytest.approx((0, 1), abs=1e-5)
    assert larger.cost_advantages.mean() == pytest.approx(0, abs=1e-4)
    torch.testing.assert_close(larger.cost_advantages, 10 * plain.cost_advantages)


def test_the_kl_is_from_the_old_policy_to_the_new():
    batch = policy_and_batch()[1]
    wider = Gaussian(batch.old.mean, batch.old.log_std + np.log(2))
    assert batch.kl(wider).item() == pytest.approx(2 * (np.log(2) + 1 / 8 - 1 / 2))


@pytest.mark.parametrize(("cost", "limit", "inactive"), [(0.0, 0, True), (0.0, -1, False), (0.01, 5, False)])
def test_a_constraint_is_inactive_only_if_it_is_kept_and_had_no_cost(cost, limit, inactive):
    batch = policy_and_batch(env=Scripted(lambda env: {"cost": cost}), limit=limit)[1]
    assert batch.inactive.tolist() == [inactive]


def test_minibatches_predict_on_average_what_the_whole_batch_does():
    batch = policy_and_batch()[1]

    def changes(part):
        return part.changes(Gaussian(part.old.mean + 0.1 * part.obs, part.old.log_std))

    torch.testing.assert_close(
        torch.stack(list(map(changes, batch.minibatches(100)))).mean(0), changes(batch)
    )
