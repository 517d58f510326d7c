"""Policies with state: one plain account of an episode, which every way of playing must match."""

import warnings
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.spaces import MultiDiscrete
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

import safe_po
from benchmarks.outcome import outcome
from helpers import StopError, quick, stop_at
from safe_po import Agent, InputError, SafePOWarning
from safe_po.cli import main
from safe_po.parts import RolloutGenerator
from safe_po.planning.replay import plan_replay
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_collector
from toys import Drift, Reach, Scripted

pytestmark = pytest.mark.usefixtures("one_core")

EVERYTHING = {"history": 3, "observe": ["time", "spent"], "action_repeat": 2}
LIMITS = {"limit": 4, "discount": 0.9, "max_episode_steps": 11}
CHOICES = MultiDiscrete([2, 3], start=[1, 0])


def trained(out="run", env=Drift, **options):
    """Its first steps are long, so that every input sways its actions."""
    return quick(out, "trpo", env, **{"max_kl": 2, "log_std": 0} | LIMITS | options)


def play(act, env):
    """Each step's observation, action and cost."""
    obs, steps, info = env.reset(seed=0)[0], [], None
    for _ in range(11):
        action = act(obs, info)
        after, _, _, _, info = env.step(action)
        steps.append((obs, action, info["cost"]))
        obs = after
    return steps


def expected_inputs(steps, t, encode, history=1, observe=(), action_repeat=1):
    """At the decision of step t, from the whole record and nothing else."""
    row = list(steps[t][0])
    for earlier in range(t - action_repeat, t - history * action_repeat, -action_repeat):
        pair = np.r_[steps[earlier + action_repeat][0] - steps[earlier][0], encode(steps[earlier][1])]
        row += list(pair * (earlier >= 0))
    row += [t / 11] * ("time" in observe)
    return row + [sum(0.9**i * cost for i, (_, _, cost) in enumerate(steps[:t])) / 4] * ("spent" in observe)


def by_episode(policy):
    player = policy.episode()
    return lambda obs, info: player.act(obs, costs=info)


def by_predict(policy):
    state = None

    def act(obs, info):
        nonlocal state
        action, state = policy.predict(obs, state, deterministic=True, costs=info)
        return action

    return act


def by_onnx(path, dtype):
    session = onnxruntime.InferenceSession(path)
    shapes = {each.name: each.shape[1:] for each in session.get_inputs()}
    inputs = {name: np.zeros((1, *shape), dtype) for name, shape in shapes.items()}

    def act(obs, info):
        inputs["observation"] = obs[None].astype(dtype)
        if info and "costs.cost" in inputs:
            inputs["costs.cost"] = np.array([info["cost"]], dtype)
        action, inputs["state"] = session.run(["action", "next_state"], inputs)
        return action[0]

    return act


@pytest.mark.slow
@pytest.mark.parametrize(
    ("space", "state", "options"),
    [
        (None, EVERYTHING, {}),
        (None, {"history": 2}, {"squash": True, "float64": True}),
        (None, {"observe": ["spent"]}, {"scaling": "none"}),
        (None, {"action_repeat": 3}, {}),
        (CHOICES, EVERYTHING, {"critic": "q"}),
        (None, EVERYTHING, {"network": lambda inputs, outputs: nn.Linear(inputs, outputs)}),
    ],
    ids=["everything", "history", "spent", "repeat", "choices", "own network"],
)
def test_every_way_of_playing_gives_the_actions_of_the_plain_account(space, state, options):
    run = trained(env=lambda: Drift(space), **state, **options)
    policy, repeat = safe_po.load_policy("run", network=options.get("network")), state.get("action_repeat", 1)
    actor, steps = policy._actor, play(by_episode(policy), Drift(space))

    def encode(action):
        return np.r_[np.eye(2)[action[0] - 1], np.eye(3)[action[1]]] if space else (action - 1) / 2

    inputs = np.array([expected_inputs(steps, t - t % repeat, encode, **state) for t in range(11)])
    actions = actor.head.actions(actor.head.samples(actor.outputs(inputs)))
    assert len(np.unique(actions, axis=0)) > 1
    dtype = "float64" if options.get("float64") else "float32"
    model = safe_po.export(run, float64=dtype == "float64", quiet=True)
    for act in (by_episode(policy), by_predict(policy), by_onnx(model.path, dtype)):
        np.testing.assert_allclose([action for _, action, _ in play(act, Drift(space))], actions, atol=1e-4)
    assert model.evaluation.return_.values == pytest.approx(
        run.evaluation["deterministic"].return_.values, abs=1e-3
    )

    with closing(open_collector(plan_replay(run, False, {}).problem, range(2))) as collector:
        rollout = collector.collect(Request(actor, (0,), 2, quota=22))
    assert len(rollout.lengths) == 4
    for start in rollout.starts:
        rows = slice(start, start + 11)
        taken = actor.head.actions(rollout.samples[rows])
        steps = list(zip(rollout.obs[rows, :2], taken, rollout.signals[rows, 1], strict=True))
        inputs = [expected_inputs(steps, t, encode, **state) for t in range(0, 11, repeat)]
        np.testing.assert_allclose(rollout.obs[rows][::repeat], inputs, atol=1e-6)
        assert (taken == taken[::repeat].repeat(repeat, axis=0)[:11]).all()


def test_an_agent_plays_and_stores_the_same_policy():
    env, options = Drift(), {"steps": 66, "batch_size": 22, "eval_episodes": 1, "quiet": True, "max_kl": 2}
    agent = Agent(
        "cpo",
        env.observation_space,
        env.action_space,
        out="run",
        critic_info="speed",
        **options | LIMITS | EVERYTHING,
    )
    while not agent.done:
        obs, actions, is_training = env.reset(seed=0)[0], [], agent.phase == "training"
        for t in range(11):
            actions.append(agent.act(obs))
            obs, reward, _, _, info = env.step(actions[-1])
            if is_training:
                with pytest.raises(InputError, match="--critic-info speed is missing"):
                    agent.observe(obs, reward, truncated=t == 10, cost=info["cost"])
            agent.observe(
                obs, reward, truncated=t == 10, info=info if is_training else None, cost=info["cost"]
            )
    assert np.ptp(actions) > 0.01
    np.testing.assert_array_equal(
        [action for _, action, _ in play(by_episode(agent.run.policy), env)], actions
    )


def test_stable_baselines_carries_and_clears_the_state():
    policy = trained(history=3, observe="time", action_repeat=2).policy

    def make():
        env = gymnasium.wrappers.TimeLimit(Drift(), 11)
        env.reset = lambda reset=env.reset, **_: reset(seed=0)
        return env

    rewards = evaluate_policy(policy, DummyVecEnv([make] * 2), 6, return_episode_rewards=True, warn=False)[0]
    env, player, total = make(), policy.episode(), 0
    obs = env.reset()[0]
    for _ in range(11):
        obs, reward, *_ = env.step(player.act(obs))
        total += reward
    assert rewards == pytest.approx([total] * 6, abs=1e-4)


def test_a_run_is_the_same_when_resumed_replayed_or_shared_among_workers():
    options = EVERYTHING | {"critic_info": ["speed", "wind"]}
    trained("whole", **options)
    with pytest.raises(StopError):
        trained("broken", callback=stop_at(1), **options)
    assert main(["resume", "broken", "--quiet"]) == 0
    assert main(["train", "--config", "whole/config.json", "--out", "replayed", "--workers", "2"]) == 0
    assert outcome("whole") == outcome("broken") == outcome("replayed")
    again = safe_po.evaluate("whole", episodes=8, env_arg={"tells": False}, quiet=True)
    assert again.return_.values == safe_po.load_run("whole").evaluation["stochastic"].return_.values
    with pytest.raises(InputError, match="--history 3, not 2"):
        trained("whole", resume=True, **options | {"history": 2})


def test_flags_files_and_sweeps_ask_for_the_same(capsys):
    Path("mine.toml").write_text('history = 3\nobserve = "Spent, time"\ncritic-info = ["wind", "info:speed"]')
    common = [
        "--algo",
        "cpo",
        "--env",
        "toys:Drift",
        "--limit",
        "4",
        "--max-episode-steps",
        "11",
        "--steps",
        "50",
    ]
    common += ["--eval-episodes", "0", "--workers", "1"]
    flags = ["--history", "3", "--observe", "time", "--observe", "spent", "--critic-info", "speed", "wind"]
    assert main(["train", *common, *flags, "--out", "flags"]) == 0
    assert main(["train", *common, "--config", "mine.toml", "--out", "file"]) == 0
    assert outcome("flags") == outcome("file")
    capsys.readouterr()
    assert main(["sweep", *common, *flags, "--action-repeat", "1", "2", "--out", "all", "--dry-run"]) == 0
    commands = capsys.readouterr().out.splitlines()
    assert len(commands) == 2
    assert main(commands[0].split()[1:]) == 0
    assert outcome(next(Path("all").glob("*/seed0"))) == outcome("flags")

    cleared = ["--config", "flags/config.json", "--observe", "none", "--critic-info", "None", "--out", "all"]
    capsys.readouterr()
    assert main(["sweep", *cleared, "--dry-run"]) == 0
    assert main(capsys.readouterr().out.split()[1:]) == 0
    assert {group.label for group in safe_po.compare("all").groups} == {
        "cpo (observe=none, critic_info=none)",
        "cpo (observe=spent+time, critic_info=speed+wind)",
    }


@pytest.mark.parametrize(
    "changed", [{}, {"limit": 0.4, "max_episode_steps": 30}, {"limit": 9, "scaling": "none"}]
)
def test_a_warm_start_keeps_the_inputs_and_the_actions(changed):
    first = trained("first", **EVERYTHING)
    second = trained("second", init=first, max_kl=1e-12, final_log_std="none", **changed)
    actions = [[action for _, action, _ in play(by_episode(run.policy), Drift())] for run in (first, second)]
    np.testing.assert_allclose(*actions, atol=1e-3)
    with pytest.raises(InputError, match=r"--init has a policy with --action-repeat 2 --history 3 --observe"):
        trained("third", init=first, history=2)


def test_a_generator_plays_a_policy_with_state():
    policy = trained(**EVERYTHING).policy
    with RolloutGenerator(Drift, max_episode_steps=11, num_envs=2, workers=1) as generator:
        assert generator.collect(policy).obs.shape == (22, 2 + 2 * (2 + 2) + 2)


def test_a_history_shows_a_speed_that_is_hidden():
    """The reward is −(action − speed)², and the speed is ±1. Without it, −1 a step is the best."""
    options = {"steps": 12_000, "batch_size": 600, "hidden": 16, "gamma": 0.01, "max_episode_steps": 20}
    blind, seeing = (
        quick(f"run{history}", "trpo", Drift, history=history, **options)
        .evaluation["deterministic"]
        .return_.mean
        for history in (1, 2)
    )
    assert blind < -17
    assert seeing > -3  # it cannot know at the first step


@pytest.mark.slow
def test_what_it_has_spent_lets_a_policy_stop_at_its_budget():
    """A bet pays 1, and costs 1 by chance. From the third cost on, a bet loses 3 instead."""

    def script(env):
        env.lost = env.lost if env.t else 0
        bets, reward = env.action[0] > 0, -3.0 if env.lost >= 3 else 1.0
        env.lost += (cost := bets and env.np_random.random() < 0.5)
        return {"obs": 0.0, "reward": bets * reward, "cost": float(cost)}

    options = {
        "steps": 30_000,
        "batch_size": 1500,
        "hidden": 16,
        "gamma": 0.3,
        "limit": 3,
        "eval_episodes": 100,
    }
    run = quick("run", "trpo", lambda: Scripted(script), observe="spent", **options)
    assert max(run.evaluation["deterministic"].constraints["cost"].values) == 3
    assert run.evaluation["deterministic"].return_.mean == pytest.approx(6, abs=0.8)


def test_bad_calls_name_the_remedy_and_change_nothing():
    policy, obs = trained(**EVERYTHING).policy, np.zeros(2)
    for call in (policy.act, lambda obs: policy.log_prob(obs, np.zeros(2))):
        with pytest.raises(InputError, match=r"--history 3 --observe time .* policy\.episode\(\)"):
            call(obs)
    player, twin = policy.episode(), policy.episode()
    assert (player.act(obs) == twin.act(obs)).all()
    for costs in (None, {}, {"other": 1}, 1.0):
        with pytest.raises(InputError, match=r"pass costs=\{'cost': …\}"):
            player.act(obs, costs=costs)
    for cost in (np.nan, [1, 2], "1"):
        with pytest.raises(InputError, match=r"costs\['cost'\]"):
            player.act(obs, costs={"cost": cost})
    with pytest.raises(InputError, match="The state holds NaN"):
        policy.predict(obs, (np.nan * policy.predict(obs)[1][0],), costs={"cost": 0})
    with pytest.raises(InputError, match="start new episodes"):
        player.act(np.zeros((3, 2)), costs={"cost": [0, 0, 0]})
    for _ in range(4):
        assert (player.act(obs, costs={"cost": 1}) == twin.act(obs, costs={"cost": 1})).all()
    with pytest.warns(SafePOWarning), pytest.raises(InputError, match="has spent of 'cost'"):
        safe_po.evaluate(
            "run", env=lambda: gymnasium.wrappers.TransformAction(Drift(cost_key="other"), lambda a: a, None)
        )


def test_act_on_a_policy_that_only_repeats_warns_and_any_policy_has_episodes():
    policy = trained(action_repeat=2).policy
    with pytest.warns(SafePOWarning, match="held for 2 steps"):
        assert (policy.act(np.ones(2)) == policy.episode().act(np.ones(2))).all()
    plain = trained("plain").policy
    with warnings.catch_warnings(action="error"):
        assert (plain.episode().act(np.ones((3, 2))) == plain.act(np.ones((3, 2)))).all()
    assert plain.predict(np.ones(2), state="mine")[1] == "mine"


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        (Reach, {"observe": "time"}, "declares no time limit. Give it with --max-episode-steps"),
        ("batches:RslRl", {"observe": "time", "num_envs": None}, "declares no time limit"),
        (Reach, {"observe": "spent"}, "none has. Give a --limit"),
        (Reach, {"observe": "speed"}, "--observe cannot be 'speed': it should be 'time' or 'spent'"),
        (Reach, {"observe": ["none", "time"]}, "none should stand alone"),
        (Reach, {"history": 0}, "--history cannot be 0"),
        (Reach, {"action_repeat": 1.5}, "--action-repeat cannot be 1.5"),
        ("Humanoid-v5", {"history": 64}, "4,096 is the most"),
        (Reach, {"critic_info": "secnod"}, "holds: cost, second. Did you mean second"),
        (Drift, {"critic_info": "name"}, "neither a number nor an array"),
    ],
)
@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
def test_bad_settings_are_refused_before_anything_is_written(env, options, message):
    with pytest.raises(InputError, match=message):
        quick("run", "trpo", env, **options)
    assert not Path("run").exists()


def test_a_policy_with_state_is_not_valued_as_if_it_had_none():
    run = quick("run", "cpo", "HazardGrid-v0", history=2, eval_episodes=0)
    with pytest.raises(InputError, match="cannot be valued exactly"):
        safe_po.solve(run)


class Remembering:
    @dataclass
    class Settings:
        history: int = 5

    def __init__(self, policy, settings):
        self.settings = settings

    def update(self, batch):
        return {"inputs": batch.obs.shape[1], "history": self.settings.history}

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_a_users_algorithm_may_not_take_the_name_of_a_setting():
    with pytest.raises(InputError, match="'history', a name that safe_po uses"):
        quick("run", Remembering, Reach, limit=5)
