"""`safe-po check`, the refusals that it shares with `train`, and the actions that reach an environment."""

import json
import os
import resource
import subprocess
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary
from gymnasium.vector import AsyncVectorEnv

import safe_po
from helpers import SAFE_PO, first_rollout, quick
from safe_po import Agent, Constraint, InputError, SafePOWarning
from safe_po.cli import main
from safe_po.environments import faults
from simulations import Bare, Field, Tensors
from toys import HOPPER, Fragile, Reach, Scripted, gentle

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork")
TESTS = str(Path(__file__).parents[1])


def test_it_prints_what_it_found_as_text_and_as_json(capsys):
    flags = ["check", "--env", "simulations:Field", "--cost", "toys:effort"]
    assert main(flags) == 0
    assert "Field is a Gymnasium vector, with 16 environments.\nResets: It resets" in capsys.readouterr().out
    assert main([*flags, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["costs"] == {"cost": "info['cost']", "effort": "effort"}
    assert (found["independent"], found["doubts"], found["time_limit"], len(found["unchecked"])) == (
        True,
        [],
        None,
        2,
    )
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("env", "limit"), [(HOPPER, 1000), ("CartPole-v1", 500)])
def test_it_takes_tasks_and_ids(env, limit):
    assert (safe_po.check(env).time_limit, safe_po.check(env).independent) == (limit, True)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "No environment was named"),
        ("--env toys:Scripted --cost toys:not_a_number", "at step 10"),
        (f"--env {HOPPER} --cost toys:raises", "LinAlgError"),
        ("--env toys:Reach --cost info:secnd", "Did you mean second"),
        ("--env toys:Reach --env-arg horizon=3 --env-arg horizon=4", "gives horizon more than once"),
    ],
)
def test_it_exits_with_2_where_train_would_refuse(flags, message, capsys):
    assert main(["check", *flags.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("is_made", [False, True])
def test_a_batchs_registered_time_limit_is_kept(is_made, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Batch-v0", partial(Bare, horizon=99), max_episode_steps=10)
    monkeypatch.setitem(gymnasium.registry, "Batch-v0", spec)
    env = gymnasium.make("Batch-v0", disable_env_checker=True) if is_made else "Batch-v0"
    assert first_rollout(env=env, quota=30, num_envs=None)[1].lengths.tolist() == [10] * 48


def test_an_episode_of_the_longest_length_trains_and_a_longer_one_is_refused(monkeypatch):
    monkeypatch.setattr(faults, "ENDLESS", 50)
    assert set(first_rollout(env=Scripted(horizon=50))[1].lengths) == {50}
    with pytest.raises(InputError, match="no time limit"):
        first_rollout(env=Scripted(horizon=51))


WIDE = """
import numpy as np
from simulations import Box, Field
class Wide(Field):
    single_observation_space = Box(-1, 1, (10_000,))
    def __init__(self):
        super().__init__(count=4096)
    def observe(self):
        return np.zeros((4096, 10_000), np.float32)
"""


@pytest.mark.slow
def test_a_batch_that_cannot_fit_into_memory_is_refused_with_its_size():
    Path("wide.py").write_text(WIDE)
    done = subprocess.run(
        [*SAFE_PO, "train", "--algo", "trpo", "--env", "wide.py:Wide"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (5 * 10**9,) * 2),
        env=os.environ | {"PYTHONPATH": TESTS},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "needs about 16.4 GB of memory" in done.stderr) == (2, True)


@pytest.mark.slow
def test_workers_need_no_call_that_windows_lacks():
    Path("sitecustomize.py").write_text(
        "import os, signal\ndel os.killpg, os.setpgid, os.getpgid, os.setsid, signal.SIGTTOU\n"
    )
    flags = "train --algo trpo --env toys:Reach --steps 200 --workers 2"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join((str(Path.cwd()), TESTS))}
    done = subprocess.run(
        [*SAFE_PO, *flags.split()], env=environment, capture_output=True, text=True, check=False
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)


@pytest.mark.parametrize("shared_memory", [False, True])
def test_no_action_of_a_trial_or_an_idle_member_passes_the_shield_by(shared_memory):
    env = partial(AsyncVectorEnv, [Fragile] * 4, shared_memory=shared_memory)
    assert quick("run", env=env, limit=9, shield=gentle).evaluation["stochastic"].episodes == 8


class Gate(gymnasium.Env):
    """One of its three actions is open, and any at an episode's first step. Another breaks it."""

    action_space = Discrete(3)

    def __init__(self, in_obs):
        self.in_obs = in_obs
        self.observation_space = Dict(t=Box(0, 9, (1,)), **{"action_mask": MultiBinary(3)} if in_obs else {})

    def show(self):
        mask = {"action_mask": self.open}
        return {"t": np.float32([self.t])} | (mask if self.in_obs else {}), {} if self.in_obs else mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.open = 0, np.ones(3, np.int8)
        return self.show()

    def step(self, action):
        assert self.open[action]
        self.t, self.open = self.t + 1, np.eye(3, dtype=np.int8)[self.np_random.integers(3)]
        obs, info = self.show()
        return obs, 1.0, self.t == 5, False, info


@pytest.mark.filterwarnings("ignore:This Agent takes a mask")
@pytest.mark.parametrize("in_obs", [False, True])
def test_an_agent_obeys_a_mask_in_info_or_in_the_observation_unasked(in_obs):
    env, options = Gate(in_obs), {"steps": 100, "batch_size": 25, "eval_episodes": 4, "quiet": True}
    for episodes in (7, 99):  # it is stopped once
        with Agent(
            "ppo", env.observation_space, env.action_space, out="run", resume=True, **options
        ) as agent:
            while not agent.done and (episodes := episodes - 1):
                obs, ended = env.reset()[0], False
                while not ended:
                    obs, reward, ended, _, info = env.step(agent.act(obs))
                    agent.observe(obs, reward, ended, info=info)
    assert agent.run.progress["entropy"].max() <= np.log(3) / 5 + 1e-6


@pytest.mark.slow
def test_a_mask_in_the_observation_is_obeyed_in_training_by_the_policy_and_by_its_file():
    run = quick("run", "trpo", partial(Gate, in_obs=True))
    for mask in np.eye(3):
        assert run.policy.act({"t": [1.0], "action_mask": mask}) == mask.argmax()
    assert safe_po.export(run, quiet=True).evaluation.return_.mean == 5


@pytest.mark.parametrize(
    "fault", [{"cost": 0, "size": np.nan, "peak": 0}, {"cost": 0, "size": 0, "peak": np.nan}]
)
def test_a_refused_step_changes_no_cost_state_or_metric(fault):
    def rate(step):
        step.state["calls"] = step.state.get("calls", 0) + 1
        return abs(step.action[0] - step.prev_action[0]) + step.state["calls"] + step.info["size"]

    env = Reach()
    options = {"steps": 2, "batch_size": 2, "metric": ["sum:t", "peak"], "eval_episodes": 0, "quiet": True}
    agent = Agent("cpo", env.observation_space, env.action_space, cost=rate, limit=9, **options)
    first = agent.act([1.0])
    agent.observe([1.0], 0.0, info={"size": 0, "t": 1})
    second = agent.act([1.0])
    with pytest.raises(InputError, match="NaN"):
        agent.observe([1.0], 0.0, True, info={"t": 1} | fault)
    row = agent.observe([1.0], 0.0, True, info={"size": 0, "t": 1, "peak": 0})
    assert (row["cost.rate"], row["metric.sum:t"]) == (pytest.approx(abs(second[0] - first[0]) + 3), 2)


def test_a_clip_on_the_actions_is_not_their_scale():
    env = Tensors(Field())
    env.clip_actions, env.single_action_space = 100.0, Box(-100, 100, (1,))
    size = Constraint("size", cost=lambda step: abs(step.action[0]))
    rollout = first_rollout(env=env, quota=100, num_envs=None, constraints=[size])[1]
    assert rollout.signals[:, -1].mean() == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize(
    ("groups", "chosen", "size"),
    [(("state", "privileged_state"), None, 2), (("actor", "teacher"), None, 2), ("abc", ["a", "c"], 4)],
)
def test_the_policy_sees_only_its_own_groups(groups, chosen, size):
    env = Tensors(Field(), groups)
    env.policy_groups = chosen
    assert first_rollout(env=env, num_envs=None)[1].obs.shape[1] == size


def test_unknown_groups_are_asked_about():
    with pytest.raises(InputError, match=r"groups body, terrain.*policy_groups = \['body'\]"):
        safe_po.check(Tensors(Field(), ("body", "terrain")))


def test_a_shield_that_keeps_state_earns_no_met():
    last = np.zeros(2)

    def smooth(obs, action):
        last[:] = 0.99 * last + 0.01
        return last

    with pytest.warns(SafePOWarning, match="outlasts its reset"):
        assert "UNDECIDED" in str(quick("run", limit=10, shield=smooth, eval_episodes=30))
