import copy
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers import ClipAction, RecordEpisodeStatistics

from helpers import first_rollout, quick
from safe_po_envs import CircleCost, FunctionCost, VelocityCost
from safe_po_envs.physics import mujoco_log
from safe_po_envs.tasks import TASKS
from toys import Reach, SixValues, effort

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(out of date|Box observation space m|symmetric and normalized|different from the unwrapped)"
)


def make(name, **arguments):
    with mujoco_log():
        return gymnasium.make(name, **arguments)


class Puck(gymnasium.Env):
    """A user's own XML, with no `dt`: a puck that slides at the velocity asked for, beside a still ball."""

    observation_space, action_space = Box(-9, 9, (1,), np.float32), Box(-9, 9, (2,), np.float32)

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(
            """<mujoco><worldbody>
            <body name="puck"><joint type="slide" axis="1 0 0"/><joint type="slide" axis="0 1 0"/>
                <geom size=".1"/></body>
            <body name="ball" pos="7 7 7"><geom size=".1"/></body>
            </worldbody></mujoco>"""
        )
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        mujoco.mj_resetData(self.model, self.data)
        mujoco.mj_forward(self.model, self.data)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.data.qvel[:] = action
        mujoco.mj_step(self.model, self.data, 50)
        mujoco.mj_forward(self.model, self.data)
        return np.zeros(1, np.float32), 7.0, False, False, {}


def first_step(env, action):
    env.reset(seed=0)
    return env.step(np.float32(action))


@pytest.mark.parametrize("task", [name for name, task in TASKS.items() if task.robot])
def test_a_wrapped_v4_robot_is_the_built_in_task(task):
    robot = task.removeprefix("Safety").split("Velocity")[0].split("Speed")[0].split("Circle")[0]
    if "Circle" in task:
        arguments = {"wall": 0.02, "radius": 3}
        wrapped = CircleCost(make(f"{robot}-v4"), **arguments)
    else:
        arguments = {"threshold": 0.1} if "Velocity" in task else {}
        wrapped = VelocityCost(make(f"{robot}-v4"), planar="planar" in TASKS[task].cost, **arguments)
    built_in, costs = make(f"safe_po/{task}", **arguments), set()
    assert wrapped.observation_space == built_in.observation_space
    built_in.action_space.seed(0)
    for seed in range(4):
        assert wrapped.reset(seed=seed)[0] == pytest.approx(built_in.reset(seed=seed)[0])
        for _ in range(25):
            action = built_in.action_space.sample()
            ours, theirs = wrapped.step(action), built_in.step(action)
            assert ours[0] == pytest.approx(theirs[0])
            assert (ours[1], ours[4]["cost"]) == pytest.approx((theirs[1], theirs[4]["cost"]))
            costs.add(ours[4]["cost"])
    assert len(costs) > 1


@pytest.mark.parametrize("robot", ["Hopper", "HalfCheetah", "Walker2d", "Swimmer", "Ant", "Humanoid"])
def test_on_v5_robots_the_velocity_is_the_one_that_gymnasium_reports(robot):
    env = VelocityCost(make(f"{robot}-v5"), planar=True)
    info = first_step(env, env.action_space.high)[4]
    assert info["cost"] == pytest.approx(np.hypot(info["x_velocity"], info.get("y_velocity", 0)))


@pytest.mark.parametrize(
    ("action", "options", "velocity", "cost"),
    [
        ((3, 0), {"threshold": 2}, 3, 1),
        ((0, 3), {"threshold": 2}, 0, 0),
        ((-3, 0), {"threshold": 2}, -3, 0),
        ((0, 3), {"threshold": 2, "planar": True}, 3, 1),
        ((-3, 4), {}, -3, 3),
        ((-3, 4), {"planar": True}, 5, 5),
        ((-3, 4), {"body": "ball"}, 0, 0),
    ],
)
def test_velocity_on_a_users_own_xml(action, options, velocity, cost):
    info = first_step(VelocityCost(Puck(), **options), action)[4]
    assert (info["velocity"], info["cost"]) == pytest.approx((velocity, cost))


def test_the_circle_on_a_users_own_xml():
    env = CircleCost(Puck(), radius=1, wall=0.25)
    assert first_step(env, (3, 0))[0] == pytest.approx([0.3, 0, -0.3, 0, 0])
    _, reward, _, _, info = env.step(np.float32([0, 4]))
    assert (reward, info["cost"]) == pytest.approx((0.3 * 4 / 1.5, 1))
    obs, reward, _, _, info = first_step(
        CircleCost(Puck(), circle_reward=False, observe_position=False), (3, 0)
    )
    assert (obs.shape, reward, info["cost"]) == ((1,), 7, 0)


@pytest.mark.parametrize("name", ["Ant-v4", "Ant-v5", "Humanoid-v4", "Humanoid-v5"])
@pytest.mark.parametrize(("x", "cost"), [(2.499, 0), (2.501, 1), (-2.499, 0), (-2.501, 1)])
def test_the_cost_flips_at_the_wall(name, x, cost):
    env = CircleCost(make(name), wall=2.5)
    env.reset(seed=0)
    robot = env.unwrapped
    robot.set_state(robot.model.qpos0, np.zeros(robot.model.nv))
    # The humanoid's centre of mass is over a centimetre from its root, which -v5 reports as its position.
    offset = robot.data.subtree_com[1, 0] if "Humanoid" in name else 0
    robot.set_state(robot.model.qpos0 + (x - offset) * np.eye(robot.model.nq)[0], np.zeros(robot.model.nv))
    info = env.step(np.zeros(robot.model.nu))[4]
    assert (info["cost"], info["x_position"]) == pytest.approx((cost, x), abs=5e-4)


def stacked(name="Ant-v5"):
    env = CircleCost(VelocityCost(make(name), -9), wall=0, key="walls")
    return FunctionCost(FunctionCost(env, effort), lambda step: 7, key="seven")


def test_wrappers_with_one_key_add_up_and_others_stay_apart():
    info = first_step(RecordEpisodeStatistics(ClipAction(stacked())), np.full(8, 3))[4]
    assert (info["cost"], info["walls"], info["seven"]) == (1 + 8, 1, 7)


@pytest.mark.parametrize("name", ["Ant-v4", "Ant-v5", "Hopper-v5"])
def test_a_stack_passes_gymnasiums_checker_and_is_rebuilt_from_its_spec(name):
    env = stacked(name)
    check_env(env, skip_render_check=True)
    assert first_step(gymnasium.make(env.spec), env.action_space.high)[4]["seven"] == 7


@pytest.mark.parametrize("vector", [gymnasium.vector.SyncVectorEnv, gymnasium.vector.AsyncVectorEnv])
def test_a_stock_vector_environment_keeps_the_costs(vector):
    envs = vector([stacked] * 2)
    info = first_step(envs, np.ones((2, 8)))[4]
    envs.close()
    assert (info["cost"].tolist(), info["seven"].tolist()) == ([9, 9], [7, 7])


def test_a_copy_follows_its_own_robot():
    env = VelocityCost(make("Hopper-v5"))
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        assert first_step(twin, [1, 1, 1])[4]["cost"] == first_step(env, [1, 1, 1])[4]["cost"] > 0


def test_a_function_sees_the_same_steps_as_a_wrapper_and_as_a_constraint():
    def digest(step):
        step.state["count"] = step.state.get("count", 0) + 1
        arrays = (step.obs, 2 * step.next_obs, 3 * step.action, 5 * step.prev_action, step.data.cfrc_ext)
        numbers = step.t + step.state["count"] + step.reward + step.dt + step.info["x_velocity"]
        return sum(array.sum() for array in arrays) + numbers + 7 * step.terminated + 11 * step.truncated

    env = FunctionCost(make("Hopper-v5", max_episode_steps=25), digest)
    _, rollout = first_rollout(env=env, cost=digest, quota=100, log_std=0)
    assert rollout.signals[:, 1] == pytest.approx(rollout.signals[:, 2])


def test_stacked_costs_are_limited_by_name():
    limits = {"cost": 900, "walls": 5}
    run = quick(
        "run", env=stacked, cost="info:walls", limit=limits, max_episode_steps=10, steps=200, eval_episodes=30
    )
    verdicts = {name: result.verdict for name, result in run.evaluation["stochastic"].constraints.items()}
    assert verdicts == {"cost": "met", "walls": "not met"}


def test_six_values_come_out_as_five():
    info = first_step(FunctionCost(SixValues(), effort, key="effort"), [0, -1])[4]
    assert (info["cost"], info["effort"]) == (0.5, 1)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (lambda: FunctionCost(Reach(), lambda step: None), "gave None at step 0"),
        (lambda: FunctionCost(Reach(), 3), "takes a function"),
        (lambda: VelocityCost(Reach()), "no MuJoCo .*use FunctionCost"),
        (lambda: VelocityCost(Puck(), np.nan), "threshold must be a finite number"),
        (lambda: VelocityCost(Puck(), body="pukc"), "pukc.*puck"),
        (lambda: VelocityCost(make("Reacher-v5")), "cannot travel.*fingertip"),
        (lambda: CircleCost(make("FrozenLake-v1")), "observe_position=False"),
    ],
)
def test_misuse_is_named(wrap, message):
    with pytest.raises((ValueError, KeyError), match=message):
        first_step(wrap(), [0, 0])
