"""The ready costs, against figures that are read off the robots' XML."""

import gymnasium
import mujoco
import numpy as np
import pytest

import safe_po
from helpers import quick
from safe_po import InputError, Step, robot_costs


def step_of(env, action=None, previous=None):
    action = np.zeros(env.action_space.shape) if action is None else np.array(action, float)
    fields = dict.fromkeys(
        ("obs", "reward", "next_obs", "terminated", "truncated", "info", "t", "state", "dt")
    )
    previous = action if previous is None else np.array(previous, float)
    return Step(**fields, action=action, prev_action=previous, model=env.model, data=env.data)


@pytest.fixture
def hopper():
    env = gymnasium.make("Hopper-v5", reset_noise_scale=0).unwrapped
    env.reset(seed=0)
    return env


def test_a_torque_is_over_at_nine_tenths_of_the_motors_most(hopper):
    hopper.step(np.array([0.91, -0.89, -1]))  # its gear is 200
    assert robot_costs.joint_torque(step_of(hopper)).tolist() == [True, False, True]
    assert robot_costs.joint_torque(threshold=[190, 170, 210])(step_of(hopper)).tolist() == [
        False,
        True,
        False,
    ]


def test_speeds_and_positions_follow_each_joints_range(hopper):
    """Its joints have the ranges −150° to 0, −150° to 0, and −45° to 45°."""
    hopper.data.qvel[3:], hopper.data.qpos[3:] = np.radians([1510, -1490, -910]), np.radians([-7, -142, 41])
    assert robot_costs.joint_speed(step_of(hopper)).tolist() == [True, False, True]
    assert robot_costs.joint_position(step_of(hopper)).tolist() == [True, False, True]


def test_an_action_may_change_by_half_its_range(hopper):
    assert robot_costs.action_rate(step_of(hopper, [1, 0.5, -1], [-0.1, -0.4, 0.2])).tolist() == [
        True,
        False,
        True,
    ]


def test_a_standing_robots_feet_bear_its_weight(hopper):
    for _ in range(25):
        hopper.step(np.zeros(3))
    mujoco.mj_rnePostConstraint(hopper.model, hopper.data)
    weight = 9.81 * hopper.model.body_mass.sum()
    assert robot_costs.contact_force(0.5 * weight)(step_of(hopper)).tolist() == [False, False, False, True]
    assert not robot_costs.contact_force(step_of(hopper)).any()


@pytest.mark.parametrize(("degrees", "has_fallen"), [(0, False), (59, False), (-61, True), (180, True)])
def test_a_fall_is_a_tilt_of_sixty_degrees(hopper, degrees, has_fallen):
    hopper.data.qpos[2] = np.radians(degrees)
    mujoco.mj_forward(hopper.model, hopper.data)
    assert robot_costs.fall(step_of(hopper)) == has_fallen


def test_they_are_named_from_flags_and_evaluated_again():
    costs = [f"safe_po.robot_costs:{name}" for name in robot_costs.__all__]
    run = quick(
        "run",
        env="SafetyAntVelocity-v1",
        cost=costs,
        limit=dict.fromkeys(robot_costs.__all__, 50),
        max_episode_steps=20,
    )
    names = list(safe_po.evaluate(run.path, episodes=2, workers=1, quiet=True).constraints)
    assert len(names) == 1 + 4 * 8 + 13 + 1
    assert {"joint_torque.7", "contact_force.12", "fall"} <= set(names)


@pytest.mark.parametrize(
    ("env", "cost", "message"),
    [
        ("Pendulum-v1", robot_costs.joint_torque, "needs a MuJoCo model"),
        ("Hopper-v5", robot_costs.joint_speed(threshold=[1, 2]), "one positive number, or 3"),
        ("InvertedPendulum-v5", robot_costs.joint_torque(threshold=-1), "one positive number"),
    ],
)
def test_a_cost_that_does_not_fit_says_why(env, cost, message):
    with pytest.raises(InputError, match=message):
        safe_po.check(env, cost=cost)
