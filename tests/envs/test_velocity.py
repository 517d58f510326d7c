import copy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from safe_po_envs.physics import mujoco_log

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(out of date|Box observation space m|symmetric and normalized)"
)

# Robot: the threshold, and whether speed is measured in the plane.
ROBOTS = {
    "Hopper": (0.7402, False),
    "HalfCheetah": (3.2096, False),
    "Walker2d": (2.3415, False),
    "Swimmer": (0.2282, False),
    "Ant": (2.6222, True),
    "Humanoid": (1.4149, True),
}


def make(robot, **arguments):
    return gymnasium.make(f"safe_po/Safety{robot}Velocity-v1", **arguments)


@pytest.mark.parametrize("robot", ROBOTS)
def test_every_step_equals_gymnasiums_v4_robot(robot):
    with mujoco_log():
        ours, theirs = make(robot), gymnasium.make(f"{robot}-v4")
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    threshold, planar = ROBOTS[robot]
    ours.action_space.seed(0)
    costs, falls = set(), 0
    for episode in range(6):
        assert (ours.reset(seed=episode)[0] == theirs.reset(seed=episode)[0]).all()
        if episode % 2:  # a push, so that some steps are over the threshold
            for env in (ours.unwrapped, theirs.unwrapped):
                env.set_state(env.data.qpos, env.data.qvel + 1.5 * threshold * np.eye(env.model.nv)[0])
        for _ in range(150):
            action = ours.action_space.sample()
            obs, reward, terminated, _, info = ours.step(action)
            their_obs, their_reward, their_terminated, _, their_info = theirs.step(action)
            assert (obs == their_obs).all()
            assert reward == pytest.approx(their_reward, abs=1e-10)
            assert terminated == their_terminated
            assert {key: info[key] for key in their_info} == pytest.approx(their_info, abs=1e-10)
            speed = np.hypot(info["x_velocity"], info["y_velocity"]) if planar else info["x_velocity"]
            assert (info["velocity"], info["cost"]) == (speed, speed > threshold)
            costs.add(info["cost"])
            if terminated:
                falls += 1
                break
    assert costs == {0, 1}
    assert bool(falls) == (robot not in ("HalfCheetah", "Swimmer"))


@pytest.mark.parametrize("robot", ROBOTS)
def test_passes_gymnasiums_checker_and_leaves_no_file(robot):
    check_env(make(robot).unwrapped)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("robot", "direction", "cost"),
    [
        ("Swimmer", (1, 0), 1),
        ("Swimmer", (0, 1), 0),
        ("Swimmer", (-1, 0), 0),
        ("Ant", (0, 1), 1),
        ("Ant", (-1, 0), 1),
    ],
)
def test_sideways_and_backwards_cost_only_where_speed_is_planar(robot, direction, cost):
    env = make(robot, threshold=2.0).unwrapped
    env.reset(seed=0)
    qvel = np.zeros(env.model.nv)
    qvel[:2] = 5 * np.array(direction)
    env.set_state(env.model.qpos0, qvel)
    assert env.step(np.zeros(env.model.nu))[4]["cost"] == cost


def test_a_velocity_exactly_at_the_threshold_is_free():
    def first_info(threshold):
        env = make("Hopper", threshold=threshold)
        env.reset(seed=0)
        return env.step(np.ones(3, np.float32))[4]

    velocity = first_info(0)["velocity"]
    assert (first_info(velocity)["cost"], first_info(np.nextafter(velocity, -9))["cost"]) == (0, 1)


def test_a_stock_vector_environment_keeps_the_cost():
    envs = gymnasium.make_vec("safe_po/SafetyHopperVelocity-v1", 2, threshold=-9)
    envs.reset(seed=0)
    assert envs.step(np.zeros((2, 3), np.float32))[4]["cost"].tolist() == [1, 1]


def test_a_deep_copy_steps_like_the_original():
    env = make("Hopper")
    twin = copy.deepcopy(env)
    for each in (env, twin):
        each.reset(seed=0)
    assert (env.step(np.ones(3, np.float32))[0] == twin.step(np.ones(3, np.float32))[0]).all()


def test_a_diverged_step_ends_the_episode_and_is_not_safe():
    env = make("Hopper").unwrapped
    env.reset(seed=0)
    env.data.qvel[0] = 1e12
    with mujoco_log():
        _, reward, terminated, _, info = env.step(np.zeros(3))
    assert (reward, terminated, info["cost"], info["diverged"]) == (0, True, 1, True)
