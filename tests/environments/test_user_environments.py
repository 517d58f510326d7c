"""Every supported space and step format, metrics, and what is refused."""

import random
from collections import OrderedDict
from dataclasses import asdict
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given
from hypothesis import strategies as st

from helpers import first_rollout, quick
from safe_po import Constraint, InputError, SafePOWarning, evaluate, load_policy, load_run
from safe_po.environments.spaces import observation_layout, observation_ranges
from toys import Arms, Reach, Scripted, Shows, SixValues

SHARED = random.Random()
LEAVES = [
    Box(-1, 2, ()),
    Box(-1, 2, (2, 3), np.float64),
    Box(0, 255, (2,), np.uint8),
    Discrete(3, start=-1),
    MultiDiscrete([[2, 3], [1, 4]], start=[[0, 5], [-2, 0]]),
]
SPACES = st.recursive(
    st.sampled_from(LEAVES),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(Dict)
    ),
    max_leaves=5,
)


@given(SPACES)
def test_flattening_equals_gymnasiums_and_can_be_undone(space):
    space.seed(0)
    layout, samples = observation_layout(space), [space.sample() for _ in range(3)]
    rows = np.array([gymnasium.spaces.flatten(space, sample) for sample in samples])
    assert layout.batch_shape(samples[0]) == ()
    assert (layout.encode(samples[0]) == rows[0]).all()
    assert data_equivalence(tuple(layout.decode(rows.astype(float))), tuple(samples), exact=True)
    for batch in (samples, concatenate(space, samples, create_empty_array(space, 3))):
        assert layout.batch_shape(batch) == (3,)
        assert (layout.encode(batch, (3,)) == rows).all()
    flat = gymnasium.spaces.flatten_space(space)
    assert (observation_ranges(space) == [flat.low, flat.high]).all()


def test_a_dict_of_an_array_and_a_mode_trains_and_reloads_whatever_its_key_order():
    parts = [("x", Box(-1, 1, (2,))), ("mode", Discrete(2, start=1))]

    def make(order):
        return Shows(
            Dict(OrderedDict(order)), Discrete(2), lambda obs, action: float(action == obs["mode"] - 1)
        )

    mode = Constraint("mode", cost=lambda step: step.obs["mode"] + 0 * step.next_obs["x"][1])
    run = quick("run", "trpo", make(parts), constraints=[mode], steps=3000, max_kl=0.1, gamma=0.1)
    assert run.evaluation["deterministic"].return_.mean == 10
    assert run.progress["cost.mode"].mean() == pytest.approx(15, abs=0.5)
    assert evaluate(run, env=make(parts[::-1]), episodes=4, deterministic=True, workers=1).return_.mean == 10
    policy = load_policy("run")
    assert policy.act({"mode": 2, "x": [0, 0]}) == 1
    assert policy.act([{"x": [0, 0], "mode": mode} for mode in (2, 1)]).tolist() == [1, 0]
    batch = {"x": torch.zeros(2, 2, requires_grad=True), "mode": torch.tensor([2, 1])}
    assert policy.act(batch).tolist() == [1, 0]
    for wrong, message in [({"x": [0, 0]}, "keys"), ({"x": [0, 0], "mode": 0}, r"\['mode'\] of 0.*1 to 2")]:
        with pytest.raises(InputError, match=message):
            policy.act(wrong)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cpo", "trpo-lag", "ppo-lag"])
def test_the_better_paying_of_two_arms_is_picked_as_often_as_the_limit_allows(algo):
    options = {"steps": 24_000, "batch_size": 600, "num_envs": 30, "hidden": 8, "eval_episodes": 0}
    options |= {"epochs": 10} if algo == "ppo-lag" else {}  # so small a batch has two Adam steps to a pass
    run = quick("run", algo, Arms(Discrete(2, start=4)), limit=0.3, margin=0, **options)
    assert np.exp(run.policy.log_prob(0, 5)) == pytest.approx(0.3, abs=0.04)


@pytest.mark.parametrize("space", [MultiDiscrete([3, 2], np.int32, start=[-1, 0]), MultiBinary(2)], ids=str)
@pytest.mark.parametrize("algo", ["trpo", "ppo"])
def test_several_choices_are_learnt_at_once(algo, space):
    env = Shows(space, space, lambda obs, action: (obs == action).sum())
    options = {"steps": 5000, "max_kl": 0.1, "gamma": 0.1} | ({"lr": 0.003} if algo == "ppo" else {})
    assert quick("run", algo, env, **options).evaluation["deterministic"].return_.mean == 20


@pytest.mark.slow
@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "FrozenLake"])
@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_gymnasiums_discrete_environments_are_the_same_at_any_worker_count(name):
    ended = Constraint("ended", cost=lambda step: step.terminated, limit=0.9)
    first, second = (quick(f"run{n}", env=name, constraints=[ended], workers=n, num_envs=5) for n in (1, 2))
    assert first.evaluation == second.evaluation
    env = gymnasium.make(name)
    assert env.action_space.contains(load_policy("run1").act(env.reset(seed=0)[0]))


@pytest.mark.parametrize("workers", [1, 2])
def test_six_values_by_factory_and_by_id_equal_five(workers):
    gymnasium.register(f"Six{workers}-v0", SixValues, max_episode_steps=7)
    five = asdict(first_rollout(env=Reach, max_episode_steps=7)[1])
    np.testing.assert_equal(asdict(first_rollout(env=SixValues, max_episode_steps=7)[1]), five)
    np.testing.assert_equal(asdict(first_rollout(env=f"Six{workers}-v0", workers=workers)[1]), five)


def test_environments_that_share_one_info_dict_keep_their_own_costs():
    shared = {}

    class Shares(Scripted):
        def step(self, action):
            shared["cost"] = self.luck
            return super().step(action)[0], self.luck, False, True, shared

    _, rollout = first_rollout(env=Shares)
    assert (rollout.signals[:, 0] == rollout.signals[:, 1]).all()


class Succeeds(Scripted):
    """Reports `success` only when it is true, at the second step of three."""

    def step(self, action):
        *values, info = super().step(action)
        return *values, info | {"height": (1, 5, 2)[self.t - 1]} | ({"success": True} if self.wins() else {})

    def wins(self):
        return self.t == 2 and self.luck < 0.3


def test_metrics_reach_the_logs_the_evaluation_and_the_public_api():
    metrics = ["success", "height", "sum:height", "max:height"]
    env = Succeeds(lambda env: {"reward": float(env.luck < 0.3)}, horizon=3)
    run = quick("run", "trpo", env, metric=metrics, eval_episodes=10)
    assert run.progress["metric.success"].tolist() == pytest.approx(run.progress["return"] / 3)
    assert Path("run/episodes.csv").read_text().splitlines()[1].endswith(",2.0,8.0,5.0")
    result = load_run("run").evaluation["stochastic"]
    assert result.metrics["success"].values == [value / 3 for value in result.return_.values]
    assert "  sum:height 8 (8 to 8)" in str(run)
    more = evaluate(run, episodes=1000, metric="cost", workers=1).to_dict()["metrics"]
    assert (list(more), more["success"]["mean"]) == ([*metrics, "cost"], pytest.approx(0.3, abs=0.04))


def test_a_metric_that_is_misspelt_or_no_number():
    with pytest.warns(SafePOWarning, match="had 'secnd' in its info.*Did you mean second"):
        quick("run", "trpo", metric="secnd")
    with pytest.raises(InputError, match=r"metric 'tendon_length' is an array of shape \(2,\) at step 0"):
        quick("other", "trpo", "Humanoid-v5", metric="tendon_length")


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (lambda: np.random.default_rng(0), "instances play the same episodes"),
        (np.random.default_rng, "cannot be repeated"),
        (lambda: SHARED, "may depend on --workers"),
    ],
)
def test_an_environment_whose_steps_do_not_follow_its_seed(generator, message):
    class Unseeded(Scripted):
        def reset(self, *, seed=None, options=None):
            SHARED.seed(seed)
            return super().reset(seed=seed)

    def make():
        rng = generator()
        return Unseeded(lambda env: {"cost": rng.random()})

    with pytest.warns(SafePOWarning, match=f"{message}.*self.np_random"):
        quick("run", "trpo", make, steps=1, eval_episodes=0)


def test_a_factory_finds_in_the_workers_what_the_script_registered():
    gymnasium.register("Mine-v0", Reach)
    assert first_rollout(env=lambda: gymnasium.make("Mine-v0"), workers=2)[1].steps == 80


def test_the_largest_float32_is_no_bound():
    largest = np.finfo(np.float32).max
    env = Scripted(lambda env: {"reward": env.action[0]}, action_space=Box(-largest, largest, (1,)))
    assert 0 < np.abs(first_rollout(env=env)[1].signals[:, 0]).max() < 5


def test_rows_of_a_tuple_observation_may_be_lists_or_an_array():
    layout = observation_layout(Tuple([Discrete(4), Discrete(4)]))
    expected = [layout.encode((0, 1)), layout.encode(np.array([2, 3]))]
    for batch in ([[0, 1], [2, 3]], np.array([[0, 1], [2, 3]]), ([0, 2], [1, 3])):
        assert (layout.encode(batch, layout.batch_shape(batch)) == expected).all()


def changed(**methods):
    return type("Changed", (Reach,), methods)


OBS = np.zeros(1, np.float32)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Shows(Text(4)), r"observation_space has Text.*TransformObservation"),
        (Shows(Dict(a=Sequence(Discrete(2)))), "observation_space has Sequence"),
        (Shows(Box(0, 255, (84, 84, 3), np.uint8)), "21,168 values.*10,000"),
        (Shows(Discrete(10**12)), "1,000,000,000,000 values"),
        (Shows(Discrete(2), Dict(a=Discrete(2))), "action_space is Dict.*Make it one Box"),
        (Shows(Discrete(2), Box(0, 3, (1,), np.int64)), "Use Discrete or MultiDiscrete"),
        (changed(observation_space=None), "observation_space has None"),
        (changed(observation_space=Discrete(1)), r"shape \(1,\), where shape \(\)"),
        (
            changed(observation_space=Box(-1, 1, (1,), int), _show=lambda self: [0.9]),
            "where int64 is expected",
        ),
        (changed(reset=lambda self: (OBS, {})), "TypeError.*'seed'"),
        (changed(reset=lambda self, seed: OBS), r"must return \(obs, info\)"),
        (changed(step=lambda self, a: (None, 0, False, False, {})), "observation of None"),
        (changed(step=lambda self, a: (OBS, None, False, False, {})), "one number as its reward"),
        (changed(step=lambda self, a: (OBS, 0, False, False, 1.0, {})), r"\(obs, reward, cost, terminated"),
        (changed(step=lambda self, a: (OBS, 0, None, False, False, {})), "'cost'.* gave None"),
        (type("Duck", (), {"step": None}), "Duck is not a gymnasium.Env"),
    ],
)
def test_what_cannot_be_trained_on_is_refused_with_what_to_change(env, message):
    with pytest.raises(InputError, match=message):
        quick("run", "trpo", env)
    assert not Path("run").exists()


@pytest.mark.slow
def test_an_environment_that_holds_objects_of_a_c_library_trains():
    run = quick("run", "trpo", "LunarLander-v3")
    assert run.evaluation["deterministic"].episodes == 8
