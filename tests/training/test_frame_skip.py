"""What the learner takes from actions that are held, and from the info that the critics alone see."""

import numpy as np
import pytest
from gymnasium.spaces import Box

from batches import HORIZON, KINDS, Gamble, cost_of
from helpers import first_rollout, quick
from safe_po import InputError
from safe_po.ops.clock import Clock
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_workers
from safe_po.training.assembly import build_learner
from toys import HOPPER, Drift, Scripted

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")


def odd_steps():
    """It costs t + 1 at odd t alone, which no one step of each decision would show, and falls at t = 9."""
    return Scripted(lambda env: {"cost": (env.t + 1.0) * (env.t % 2), "terminated": env.t == 9})


@pytest.mark.parametrize("repeat", [2, 3, 4, 50])
def test_every_inner_step_counts_in_the_logs_the_verdict_and_the_update(repeat):
    options = {"limit": 10, "discount": 0.9, "action_repeat": repeat}
    total = sum(0.9**t * (t + 1) for t in range(1, 10, 2))
    run = quick("run", "cpo", odd_steps, **options)
    assert run.progress[["length", "return", "cost.cost"]].to_numpy() == pytest.approx(
        np.tile([10, 10, total], (3, 1))
    )
    assert run.progress["steps"].iloc[-1] == 600
    result = run.evaluation["stochastic"].constraints["cost"]
    assert (result.mean, result.longest_stretch, result.verdict) == (pytest.approx(total), 1, "not met")

    learner, rollout = first_rollout("cpo", odd_steps, scaling="none", **options)
    batch = learner.estimate(learner.prepare(rollout, Clock()), Clock(), np.random.default_rng(0)).batch()
    assert batch.obs[:, 0].tolist() == list(range(0, 10, repeat)) * 8
    assert batch.costs * batch.units == pytest.approx([total])


@pytest.mark.parametrize("repeat", [1, 3])
def test_a_cost_is_discounted_by_steps_whatever_the_repeat(repeat):
    """With λ at 1 and critics that give 0, a decision's advantage is all the discounted cost that follows."""
    learner, rollout = first_rollout(
        "cpo", odd_steps, limit=1, discount=0.9, gae_lambda=1, action_repeat=repeat
    )
    targets = learner.estimate(learner.prepare(rollout, Clock()), Clock(), np.random.default_rng(0)).targets
    following = [sum(0.9 ** (i - t) * (i + 1) * (i % 2) for i in range(t, 10)) for t in range(0, 10, repeat)]
    assert targets[:, 1] == pytest.approx(following * 8)


@pytest.mark.parametrize(
    ("observe", "horizon", "follows"), [([], 20, 5), (["time"], 20, 0), (["time"], 25, 5)]
)
def test_no_reward_follows_a_time_limit_that_the_policy_sees(observe, horizon, follows):
    """The environment stops after 20 steps, and the critic values every state at 5."""
    options = {"observe": observe, "max_episode_steps": horizon, "gamma": 1, "gae_lambda": 1}
    learner, rollout = first_rollout("trpo", Scripted, **options)
    learner.critics.biases[-1].fill_(5)
    targets = learner.estimate(learner.prepare(rollout, Clock()), Clock(), np.random.default_rng(0)).targets
    assert targets[:, 0] == pytest.approx(20 - rollout.t + follows)


def test_a_cost_function_sees_every_step_and_the_observation_alone():
    seen = []

    def watch(step):
        seen.append((step.t, step.obs.shape, step.action[0] == step.prev_action[0]))
        return 0.0

    first_rollout(
        "trpo", Drift, cost=watch, action_repeat=3, history=2, max_episode_steps=7, num_envs=1, log_std=-3
    )
    assert seen[1:] == [(t, (2,), t not in (3, 6)) for t in range(7)]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_batch_holds_actions_and_shows_the_critics_the_info_before_each_step(kind):
    options = {"num_envs": None, "action_repeat": 2, "critic_info": "height", "history": 2}
    rollout = first_rollout("trpo", KINDS[kind], quota=12, **options)[1]
    assert rollout.episode_costs()[:, 0].tolist() == list(map(cost_of, rollout.lengths))
    held = np.flatnonzero(rollout.t % 2)
    assert (rollout.samples[held] == rollout.samples[held - 1]).all()
    np.testing.assert_array_equal(rollout.obs[:, -1], np.where(rollout.t, rollout.t, np.nan))
    assert (rollout.final_obs[:, -1] == rollout.lengths).all()


@pytest.mark.slow
def test_episodes_that_run_on_never_split_a_decision():
    options = {
        "limit": 2,
        "action_repeat": 3,
        "observe": "time",
        "env_arg": {"hazard": 0.05},
        "batch_size": 4000,
    }
    plan = make_plan({"algo": "cpo", "env": Gamble} | options)
    learner, steps, costs = build_learner(plan), 0, []
    with open_workers(plan.problem, 1000, 1) as collect:
        for update in range(60):
            played = collect(Request(learner.actor(), (0, update), 1000, 4, is_training=True))
            steps += played.steps
            assert not (played.first_t % 3).any()
            assert not (played.lengths % 3)[~played.ended].any()
            assert played.obs[:, 1] * HORIZON == pytest.approx(played.t)
            assert played.final_obs[:, 1] * HORIZON == pytest.approx(played.first_t + played.lengths)
            held = np.flatnonzero(played.t % 3)
            assert (played.samples[held] == played.samples[held - 1]).all()
            assert (played.signals[:, 0] == (played.samples[:, 0] > 0)).all()
            batch = learner.estimate(
                learner.transforms[-1](played), Clock(), np.random.default_rng(0)
            ).batch()
            costs.append(batch.costs * batch.units)
    assert 240_000 - 2 * 1000 <= steps < 240_000
    assert np.mean(costs[10:]) == pytest.approx(0.5 * sum(0.95**t for t in range(10)), rel=0.02)


def test_the_critics_get_the_resets_info_and_never_that_which_an_action_caused():
    rollout = first_rollout("trpo", Drift, critic_info=["wind", "speed"], max_episode_steps=4)[1]
    places, speeds, winds = rollout.obs[:, 0], rollout.obs[:, 2], rollout.obs[:, 3]
    assert speeds[::4] == pytest.approx(places[1::4] - places[::4])
    np.testing.assert_array_equal(winds, np.where(rollout.t, places, np.nan))


def test_a_built_in_task_shows_them_its_info_across_many_steps_at_once():
    rollout = first_rollout("cpo", HOPPER, quota=300, critic_info="x_velocity")[1]
    later = np.flatnonzero(rollout.t)
    assert (rollout.signals[later - 1, 1] == (rollout.obs[later, -1] > 0.7402)).all()
    assert rollout.signals[later - 1, 0] == pytest.approx(1 + rollout.obs[later, -1], abs=0.01)


def test_the_critics_learn_from_it_and_the_policy_never_needs_it():
    """The reward follows a speed that the observation hides, so the critics explain it only if told."""

    def make():
        return Drift(action_space=Box(2, 2.5, (1,)))

    options = {"steps": 6000, "batch_size": 600, "gamma": 0.5, "max_episode_steps": 20, "critic_lr": 0.01}
    blind, told = (
        quick(f"run{len(keys)}", "trpo", make, critic_info=keys, **options)
        for keys in ([], ["speed", "wind"])
    )
    assert blind.progress["explained_variance"].iloc[-1] < 0.3
    assert told.progress["explained_variance"].iloc[-1] > 0.8
    assert told.policy.act(np.zeros(2)).shape == (1,)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (None, "is missing from info at step 3 of"),
        (np.nan, "is nan at step 3"),
        ([1, 2], "hold 1 finite number "),
    ],
)
def test_a_value_that_goes_wrong_later_is_named(value, message):
    class Fickle(Drift):
        def step(self, action):
            *rest, info = super().step(action)
            self.t = getattr(self, "t", -1) + 1
            return *rest, info if self.t != 3 else {"cost": 0} | ({} if value is None else {"speed": value})

    with pytest.raises(InputError, match=f"--critic-info speed .*{message}"):
        first_rollout("trpo", Fickle, critic_info="speed", max_episode_steps=9, num_envs=1)
