"""A simulator of tensors is played a whole rollout ahead, and must give what it gives step by step."""

from contextlib import closing

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from torch.overrides import TorchFunctionMode

import safe_po
from safe_po import Constraint, InputError
from safe_po.planning.training import make_plan
from safe_po.rollout.request import Request
from safe_po.rollout.workers import open_collector
from safe_po.training.assembly import build_learner

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
COUNT, LENGTH = 300, 7


class Sliders:
    """In rsl_rl's style, and it writes over its tensors. Each falls at its own step, or is cut off."""

    num_envs, num_actions, max_episode_length, device = COUNT, 2, LENGTH, "cpu"

    def __init__(self):
        self.place, self.obs, self.load = torch.zeros(COUNT, 2), torch.zeros(COUNT, 3), torch.zeros(COUNT)
        self.episode_length_buf = torch.zeros(COUNT, dtype=torch.long)

    def reset(self):
        self.restart(torch.ones(COUNT, dtype=torch.bool))
        return self.observe(), {}

    def restart(self, mask):
        self.place.copy_(torch.where(mask[:, None], torch.arange(COUNT)[:, None] / COUNT, self.place))
        self.episode_length_buf *= ~mask

    def observe(self):
        return self.obs.copy_(torch.column_stack((self.place, self.episode_length_buf)))

    def move(self, actions):
        self.place += 0.1 * actions + 0.2
        self.episode_length_buf += 1
        self.load.copy_(actions.abs().sum(dim=1))
        fell = self.episode_length_buf == 3 + torch.arange(COUNT) % 7
        return self.place.sum(dim=1), fell, ~fell & (self.episode_length_buf == LENGTH)

    def step(self, actions):
        reward, fell, cut = self.move(actions)
        extras = {"load": self.load, "time_outs": cut, "final_obs": self.observe().clone()}
        self.restart(fell | cut)
        return self.observe(), reward, fell | cut, extras


class Hooked(Sliders):
    """As legged_gym, it resets by a method of its own. Some of its first episodes are shortened."""

    def reset(self):
        super().reset()
        self.episode_length_buf[::5] = 2
        return self.observe(), {}

    def reset_idx(self, rows):
        self.restart(torch.isin(torch.arange(COUNT), rows))

    def step(self, actions):
        reward, fell, cut = self.move(actions)
        self.reset_idx((fell | cut).nonzero().ravel())
        return self.observe(), reward, fell | cut, {"load": self.load, "time_outs": cut}


class Vector(VectorEnv):
    single_observation_space, single_action_space = Box(-99, 99, (3,)), Box(0, 0.5, (2,))

    def __init__(self, mode):
        self.num_envs, self.metadata, self.core = COUNT, {"autoreset_mode": mode}, Sliders()
        self.place = self.core.place

    def reset(self, *, seed=None, options=None):
        self.ended = torch.zeros(COUNT, dtype=torch.bool)
        self.core.restart(torch.tensor(options["reset_mask"]) if options else ~self.ended)
        return self.core.observe(), {}

    def step(self, actions):
        reward, fell, cut = (each * ~self.ended for each in self.core.move(actions))
        self.core.restart(self.ended)
        self.ended = (fell | cut) & (self.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP)
        return self.core.observe(), reward, fell, cut, {"load": self.core.load}


@safe_po.simulator_cost
def reach(env):
    return env.place


on_the_host = Constraint("idle", cost=safe_po.batch_cost(lambda step: 0 * step.reward), limit=None)


def collecting(env, *more, cost=reach, **options):
    """A collector, and an actor whose actions depend on its observations."""
    costs = [Constraint("load", cost="info:load", limit=9), Constraint("reach", cost=cost, limit=9), *more]
    plan = make_plan({"algo": "cpo", "env": env, "constraints": costs, "log_std": -1, **options})
    actor = build_learner(plan).actor()
    actor.network.layers[-1][0][:] = np.random.default_rng(0).normal(
        0, 0.1, actor.network.layers[-1][0].shape
    )
    return closing(open_collector(plan.problem, [])), actor


def rollouts(env, *more, **options):
    opened, actor = collecting(env, *more, **options)
    with opened as collector:
        return [
            collector.collect(Request(actor, (turn,), COUNT, 9, deterministic=False, is_training=True))
            for turn in range(3)
        ]


SIMULATORS = {
    "final observation": Sliders,
    "hook": Hooked,
    "next step": lambda: Vector(AutoresetMode.NEXT_STEP),
    "disabled": lambda: Vector(AutoresetMode.DISABLED),
}


@pytest.mark.parametrize("kind", SIMULATORS)
def test_running_ahead_changes_no_step_and_no_episode(kind):
    options = {"log_std": -10 if kind in ("hook", "next step") else -1, "metric": "load"}
    ahead, stepwise = (rollouts(SIMULATORS[kind], *more, **options) for more in ((), (on_the_host,)))
    for ours, theirs in zip(ahead, stepwise, strict=True):
        assert ours.ended.sum() > COUNT / 2
        assert ours.signals == pytest.approx(theirs.signals[:, :-1], abs=1e-3)
        for name in ("obs", "samples", "lengths", "terminated", "final_obs", "first_t", "ended", "metrics"):
            assert getattr(ours, name) == pytest.approx(getattr(theirs, name), abs=1e-3, nan_ok=True), name


@pytest.mark.parametrize("kind", ["hook", "next step", "disabled"])
def test_a_simulator_cost_is_read_before_the_reset(kind):
    for played in rollouts(SIMULATORS[kind]):
        actions = played.samples.clip(-1, 1) / 4 + 0.25 if kind != "hook" else played.samples
        assert played.signals[:, 2:] == pytest.approx(played.obs[:, :2] + 0.1 * actions + 0.2, abs=1e-5)


def test_a_simulator_cost_that_can_only_be_read_after_the_reset_earns_no_met():
    run = safe_po.train("cpo", Sliders, cost=reach, limit=99, steps=5000, out="run", quiet=True)
    results = run.evaluation["deterministic"].constraints.values()
    assert [(each.verdict, bool(each.doubts)) for each in results] == [("undecided", True)] * 2


class Waits(TorchFunctionMode):
    """Counts the calls that would make the host wait for a GPU."""

    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        names = (
            "cpu",
            "item",
            "tolist",
            "nonzero",
            "__array__",
            "__bool__",
            "__int__",
            "__float__",
            "__index__",
        )
        self.count += getattr(function, "__name__", "") in names
        return function(*arguments, **keywords or {})


@pytest.mark.parametrize("kind", ["final observation", "next step"])
def test_the_transfers_to_the_host_do_not_grow_with_the_steps(kind):
    def waits(steps, *more):
        opened, actor = collecting(SIMULATORS[kind], *more)
        with opened as collector:
            collector.collect(Request(actor, (0,), COUNT, 1, is_training=True))
            with Waits() as counted:
                collector.collect(Request(actor, (1,), COUNT, steps, is_training=True))
        return counted.count

    assert waits(200) <= 30  # a few more runs ahead make up for the steps that only reset
    assert waits(200, on_the_host) > 4 * 200


def test_a_fault_names_its_step_and_leaves_the_simulator_usable():
    @safe_po.simulator_cost
    def late(env):
        return torch.where(armed and env.episode_length_buf == 2, torch.nan, 0.0) + torch.zeros(COUNT)

    armed = torch.tensor(False)
    opened, actor = collecting(Sliders, cost=late)
    with opened as collector:
        armed, request = True, Request(actor, (0,), COUNT, 9, is_training=True)
        with pytest.raises(InputError, match="'reach', at step 1 of environment 0, gave"):
            collector.collect(request)
        armed = torch.tensor(False)
        assert collector.collect(request).steps == 9 * COUNT


def test_a_simulator_cost_needs_a_simulator():
    with pytest.raises(InputError, match="needs a batched simulator"):
        safe_po.check("Pendulum-v1", cost=reach)
