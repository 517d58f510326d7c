"""Costs that never arrive or are read after a reset. Each ends in the truth, a refusal or a doubt."""

from functools import partial

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorWrapper
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper

import safe_po
from helpers import judged, quick
from safe_po import Constraint, InputError, batch_cost
from simulations import Bare, Field, Tensors, falling
from toys import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning", "ignore:.*use of fork")
SAME_STEP = AutoresetMode.SAME_STEP
VECTORS = {
    "sync": partial(SyncVectorEnv, autoreset_mode=SAME_STEP),
    "wrapped sync": lambda makers: VectorWrapper(SyncVectorEnv(makers, autoreset_mode=SAME_STEP)),
    "async": AsyncVectorEnv,
    "async in the same step": partial(AsyncVectorEnv, autoreset_mode=SAME_STEP),
    "dummy": DummyVecEnv,
    "subproc": partial(SubprocVecEnv, start_method="fork"),
}


def fall(cost):
    limits = [Constraint("fall", cost=cost, limit=0, chance=0.05)]
    return {"algo": "trpo", "constraints": limits, "name": "fall"}


def test_a_final_info_that_holds_every_row_is_read_for_every_row():
    class AsManiSkill(Field):
        def step(self, actions):
            obs, rewards, fell, cut, info = super().step(actions)
            if (fell | cut).any():
                info = {
                    "cost": 0 * rewards,
                    "final_info": {"cost": info["cost"]},
                    "final_obs": info["final_obs"],
                }
            return obs, rewards, fell, cut, info

    env = AsManiSkill(lambda field: 1.0, lambda field: field.np_random.random(64) < 0.1, count=64, horizon=30)
    result = quick("run", env=env, limit=3, num_envs=None, eval_episodes=40).evaluation["stochastic"]
    assert result.constraints["cost"].values == result.lengths


@pytest.mark.parametrize("wrap", [wrappers.RepeatAction, wrappers.MaxAndSkipObservation])
@pytest.mark.parametrize("vector", VECTORS)
def test_a_member_that_drops_inner_costs_is_refused_wherever_it_lives(vector, wrap):
    makers = [lambda: wrap(Scripted(lambda env: {"cost": 1.0}, 40), 4)] * 2
    with pytest.raises(InputError, match=f"{wrap.__name__} took 4 steps"):
        safe_po.check(lambda: VECTORS[vector](makers))


class Repeats(VectorWrapper):
    def __init__(self, env, kept=slice(-1, None)):
        super().__init__(env)
        self.kept = kept

    def step(self, actions):
        steps = [self.env.step(actions) for _ in range(4)]
        return *steps[-1][:4], steps[-1][4] | {"cost": sum(step[4]["cost"] for step in steps[self.kept])}


class RepeatsTensors:
    def __init__(self, inner):
        self.inner, self.num_envs, self.seed, self.reset = inner, inner.num_envs, inner.seed, inner.reset

    def step(self, actions):
        return [self.inner.step(actions) for _ in range(4)][-1]


class RepeatsVecEnv(VecEnvWrapper):
    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        return [self.venv.step(self.actions) for _ in range(4)][-1]

    def reset(self):
        return self.venv.reset()


def ones():
    return Field(lambda field: 1.0, horizon=40)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Repeats(ones()),
        lambda: Repeats(Field(lambda field: 1 + field.t % 4, horizon=40), slice(1)),
        lambda: RepeatsTensors(Tensors(ones())),
        lambda: RepeatsVecEnv(DummyVecEnv([partial(Scripted, lambda env: {"cost": 1.0}, 40)] * 2)),
    ],
)
def test_a_wrapper_that_steps_a_whole_batch_and_drops_costs_is_refused(make):
    with pytest.raises(InputError, match=r"Repeats\w* took 4 steps"):
        safe_po.check(make)


def test_a_wrapper_that_adds_a_batchs_costs_up_is_taken():
    result = judged(Repeats(ones(), slice(None)), limit=50)
    assert (result.mean, result.verdict) == (40, "met")


class Boxes(gymnasium.Env):
    """Ten boxes lie on a floor. The cost is any contact force. `shaken` episodes diverge."""

    observation_space, action_space = Box(-np.inf, np.inf, (1,), np.float64), Box(-1, 1, (1,))

    def __init__(self, memory="", shaken=0.0, name="data"):
        boxes = "".join(
            f'<body pos="{x} 0 .09"><freejoint/><geom type="box" size=".1 .1 .1"/></body>' for x in range(10)
        )
        xml = f'<mujoco>{memory}<worldbody><geom type="plane" size="9 9 1"/>{boxes}</worldbody></mujoco>'
        self.model, self.shaken, self.name = mujoco.MjModel.from_xml_string(xml), shaken, name
        setattr(self, name, mujoco.MjData(self.model))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, getattr(self, self.name))
        self.t, self.luck = 0, self.np_random.random()
        return np.array([self.luck]), {}

    def step(self, action):
        data, self.t = getattr(self, self.name), self.t + 1
        data.qvel[0] = 1e20 * (self.luck < self.shaken and self.t == 3)
        mujoco.mj_step(self.model, data)
        return np.array([self.luck]), 0.0, False, self.t == 5, {"cost": float(data.efc_force.any())}


@pytest.mark.parametrize("vector", [None, "sync", "async"])
def test_contacts_that_mujoco_drops_for_want_of_memory_stop_the_run(vector):
    make = partial(Boxes, '<size memory="40K"/>')
    with pytest.raises(InputError, match=r"ran out of memory and dropped contacts.*<size memory"):
        judged((lambda: VECTORS[vector]([make] * 2)) if vector else make, limit=1)


@pytest.mark.parametrize("name", ["data", "sim"])
@pytest.mark.parametrize("vector", [None, *VECTORS])
def test_episodes_that_diverge_are_counted_wherever_they_run(vector, name):
    make = partial(Boxes, shaken=0.3, name=name)
    env = (lambda: VECTORS[vector]([make] * 4)) if vector else make
    result = quick("run", env=env, limit=9, steps=200, eval_episodes=60).evaluation["stochastic"]
    assert 8 < result.diverged < 30
    assert (result.constraints["cost"].mean, result.constraints["cost"].verdict) == (5, "undecided")
    assert "timestep" in result.constraints["cost"].doubts[0]


def test_a_simulation_that_diverges_inside_a_batch_of_arrays_earns_no_met():
    boxes = Boxes(shaken=1.0)

    def cost(field):
        boxes.reset() if field.t[0] == 1 else None
        return boxes.step(None)[4]["cost"]

    assert "diverged" in judged(Field(cost), limit=9).doubts[0]


@pytest.mark.parametrize("ends", [lambda field: field.t >= 20, lambda field: field.t == 20])
def test_a_batch_that_never_resets_is_refused(ends):
    class Never(Field):
        def step(self, actions):
            self.t += 1
            return self.observe(), self.luck, self.fallen, ends(self), {"cost": np.ones(self.num_envs)}

    env = Bare()
    never = Never()
    env.reset, env.advance = never.reset, never.step
    with pytest.raises(InputError, match="does not reset an environment whose episode has ended"):
        safe_po.check(env)


def test_a_reset_that_does_nothing_starts_no_episode():
    class Idle(Tensors):
        def reset(self):
            return self.observe(), {}

    field = Field(lambda field: 2.0, horizon=20)
    field.reset(seed=0)
    result = judged(Idle(field), limit=45)
    assert (set(result.values), result.verdict) == ({40}, "met")


def reaches_three(step):
    return step.next_obs[1] == 3


class GivesTheResets(Field):
    def step(self, actions):
        obs, *rest, info = super().step(actions)
        return obs, *rest, info | {"final_obs": obs}


class ClaimsTheNextStep(Field):
    def step(self, actions):
        *result, info = super().step(actions)
        return *result, {"cost": info["cost"]}


def claims_the_next_step():
    env = ClaimsTheNextStep(falls=lambda field: field.t == 3)
    env.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
    return env


@pytest.mark.parametrize("cost", [reaches_three, batch_cost(lambda step: step.next_obs[:, 1] == 3)])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Tensors(falling()),
        lambda: GivesTheResets(falls=lambda field: field.t == 3),
        claims_the_next_step,
    ],
)
def test_a_cost_of_a_last_observation_that_is_lost_earns_no_met(make, cost):
    result = judged(make, **fall(cost))
    assert result.verdict == "undecided"
    assert "reads next_obs" in result.doubts[0]


def test_a_cost_that_needs_no_last_observation_is_not_doubted():
    assert judged(Tensors(falling()), **fall(lambda step: step.obs[1] > 5)).verdict == "met"
    assert judged(Tensors(falling()), "falls", **fall(lambda step: step.terminated)).verdict == "not met"


MADE = {}


def by_a_global(step):
    return MADE["field"].fallen


class ByAnAttribute:
    def __init__(self, field):
        self.fallen = field.fallen[:]

    def __call__(self, step):
        return self.fallen


@pytest.mark.parametrize(
    "reader",
    [lambda field: lambda step: field.fallen, lambda field: by_a_global, ByAnAttribute],
)
@pytest.mark.parametrize("hook", [None, "_reset_idx", "reset_idx"])
def test_a_cost_that_reads_the_simulator_is_called_at_its_hook_or_else_doubted(hook, reader):
    field = MADE["field"] = falling()
    if hook:
        setattr(field, hook, field.restart)
        field.restart = lambda rows: getattr(field, hook)(rows)
    result = judged(field, **fall(batch_cost(reader(field))))
    assert (result.value, result.verdict) == ((1, "not met") if hook else (0, "undecided"))
    assert bool(hook) != ("can reach the simulator" in result.note)


def test_a_hook_that_cannot_know_what_the_cost_reads_earns_no_met():
    field = falling()
    field._reset_idx = field.restart
    field.restart = lambda rows: field._reset_idx(rows)
    assert (
        judged(field, **fall(batch_cost(lambda step: field.fallen & step.terminated))).verdict == "undecided"
    )


def test_a_cost_that_a_wrapper_reads_after_the_reset_earns_no_met():
    class Reads(VectorWrapper):
        def step(self, actions):
            *result, info = super().step(actions)
            return *result, info | {"fall": self.env.fallen.copy()}

    assert "after the simulator has reset" in judged(Reads(falling()), **fall("info:fall")).doubts[0]


class Reuses(gymnasium.Env):
    """It writes each observation and each info into the same object, and falls at its third step."""

    observation_space, action_space = Field.single_observation_space, Field.single_action_space

    def __init__(self):
        self.obs, self.info = np.zeros(2), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:], self.info["fall"] = (self.np_random.random(), 0), 0.0
        return self.obs, self.info

    def step(self, action):
        self.obs[1] += 1
        self.info["fall"] = float(self.obs[1] == 3)
        return self.obs, 0.0, bool(self.obs[1] == 3), False, self.info


@pytest.mark.parametrize("cost", [reaches_three, "info:fall"])
@pytest.mark.parametrize("vector", VECTORS)
def test_an_observation_or_an_info_that_is_reused_is_read_before_the_reset(vector, cost):
    assert judged(lambda: VECTORS[vector]([Reuses] * 4), **fall(cost)).value == 1


@pytest.mark.parametrize(("vector", "verdict"), [("sync", "not met"), ("dummy", "undecided")])
def test_a_cost_that_reads_the_members_is_right_or_doubted(vector, verdict):
    env = VECTORS[vector]([Reuses] * 4)
    assert (
        judged(env, **fall(batch_cost(lambda step: [each.obs[1] == 3 for each in env.envs]))).verdict
        == verdict
    )
