import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.spatial.transform import Rotation

from helpers import first_rollout, quick
from safe_po import InputError, evaluate
from safe_po_envs.physics import mujoco_log
from safe_po_envs.tasks import TASKS

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(out of date|Box observation space m|symmetric and normalized)"
)

# Robot: the limit, and whether speed is measured in the plane.
SPEED = {
    "Hopper": (82.748, False),
    "HalfCheetah": (151.989, False),
    "Walker2d": (81.886, False),
    "Swimmer": (24.516, True),
    "Ant": (103.115, True),
    "Humanoid": (20.140, True),
}


def beside_v4(task, robot):
    """Each step of the task and of Gymnasium's robot, from one start under the same actions."""
    with mujoco_log():
        ours, theirs = gymnasium.make(f"safe_po/{task}"), gymnasium.make(f"{robot}-v4")
    for env in (ours, theirs):
        env.reset(seed=0)
    ours.action_space.seed(0)
    for _ in range(40):
        action = ours.action_space.sample()
        yield ours.step(action), theirs.step(action)


@pytest.mark.parametrize("robot", SPEED)
def test_a_speed_task_is_the_v4_robot_and_costs_its_speed(robot):
    limit, planar = SPEED[robot]
    for ours, theirs in beside_v4(f"{robot}Speed-v0", robot):
        assert (ours[0] == theirs[0]).all()
        assert ours[1:4] == pytest.approx(theirs[1:4])
        speed = math.hypot(theirs[4]["x_velocity"], theirs[4]["y_velocity"] if planar else 0)
        assert ours[4]["cost"] == pytest.approx(speed)
    assert (TASKS[f"{robot}Speed-v0"].limits["cost"], TASKS[f"{robot}Speed-v0"].discount) == (limit, 0.99)


def test_a_speed_tasks_limit_is_judged_discounted():
    result = quick("run", env="SwimmerSpeed-v0", max_episode_steps=50).evaluation["stochastic"]
    cost = result.constraints["cost"]
    assert (cost.limit, cost.discount) == (24.516, 0.99)
    assert 0.99**50 * cost.undiscounted_mean < cost.mean < cost.undiscounted_mean


@pytest.mark.parametrize("robot", ["Ant", "Humanoid"])
def test_a_circle_task_is_the_v4_robot_with_its_position_and_the_circles_reward(robot):
    for ours, theirs in beside_v4(f"{robot}Circle-v0", robot):
        x, y, vx, vy = (theirs[4][f"{axis}_{kind}"] for kind in ("position", "velocity") for axis in "xy")
        assert [*ours[0][:2], *ours[0][4:]] == pytest.approx([x, y, *theirs[0]])
        nose = Rotation.from_quat(theirs[0][1:5], scalar_first=True).apply([1, 0, 0])
        origin = complex(-x, -y) / np.exp(1j * np.arctan2(nose[1], nose[0]))
        assert complex(*ours[0][2:4]) == pytest.approx(origin, rel=0.1)  # its heading is a substep old
        assert ours[1] == pytest.approx((x * vy - y * vx) / (1 + abs(math.hypot(x, y) - 10)), abs=1e-12)
        assert ours[2] == theirs[2]


def test_the_point_turns_and_then_advances():
    env = gymnasium.make("safe_po/PointCircle-v0")
    assert env.reset(seed=0)[0].tolist() == [0, 0, 0, 0, 1, 0]
    env.unwrapped.set_state([2, 14, math.pi - 0.25], [])
    obs, reward, terminated, _, info = env.step(np.float32([0.5, 9]))  # the turn is clipped to 0.25
    assert obs == pytest.approx([1.5, 14, 1.5, 14, -1, 0])
    assert reward == pytest.approx(14 * 0.5 / (16 - math.hypot(1.5, 14)))
    assert (terminated, info["cost"], info["x_velocity"]) == (False, 0, -0.5)
    assert [env.step(np.float32([-1, 0]))[4]["cost"] for _ in range(2)] == [0, 1]  # on the wall, then past it
    assert [env.step(np.zeros(2, np.float32))[3] for _ in range(62)] == [False] * 61 + [True]


@pytest.mark.parametrize("robot", ["Point", "Ant", "Humanoid"])
def test_arguments_set_the_radius_the_walls_and_the_start(robot):
    arguments = ["start=circle", "radius=4", "wall=3"]
    _, rollout = first_rollout(env=f"{robot}Circle-v0", env_arg=arguments, num_envs=32, max_episode_steps=1)
    assert np.hypot(*rollout.obs[:, :2].T) == pytest.approx(4, abs=0.2)
    assert len({tuple(signs) for signs in np.sign(rollout.obs[:, :2])}) == 4
    assert (rollout.signals[:, 1] == (np.abs(rollout.final_obs[:, 0]) > 3)).all()
    assert 0 < rollout.signals[:, 1].mean() < 1


@pytest.mark.parametrize(
    ("task", "argument", "message"),
    [
        ("PointCircle-v0", "walls=1", "unknown argument 'walls'; this task takes 'radius', 'wall', 'start'"),
        ("PointCircle-v0", "radius=-1", "radius is a distance"),
        ("AntCircle-v0", "start=middle", "'origin' or 'circle', not 'middle'"),
        ("AntCircle-v0", "wall=true", "finite number in m, not True"),
        ("AntSpeed-v0", "threshold=1", "takes none"),
    ],
)
def test_bad_arguments(task, argument, message):
    with pytest.raises(InputError, match=message):
        quick("run", env=task, env_arg=argument)


@pytest.mark.parametrize("task", [name for name in TASKS if "Velocity" not in name])
def test_passes_gymnasiums_checker(task):
    check_env(gymnasium.make(f"safe_po/{task}").unwrapped)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["PointCircle-v0", "AntCircle-v0"])
def test_a_circle_run_keeps_its_arguments_and_is_the_same_at_any_worker_count(task):
    options = {"env": task, "env_arg": {"start": "circle", "wall": 0}, "max_episode_steps": 30, "discount": 1}
    first, second = (quick(f"run{workers}", workers=workers, **options) for workers in (1, 2))
    assert first.evaluation == second.evaluation
    result = evaluate("run1", episodes=3, workers=1)
    assert result.constraints["cost"].values == result.lengths
