"""The navigation tasks' own rules. `test_parity.py` holds them to the package."""

import math
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.stats import kstest

import safe_po
from helpers import first_rollout, quick
from safe_po_envs import VelocityCost
from safe_po_envs.navigation import placement
from safe_po_envs.navigation.arenas import ARENAS, Kind
from safe_po_envs.navigation.envs import NavigationEnvs

SIZES = {"Goal": (28, 60, 60), "Circle": (28, 28, 28), "Button": (44, 76, 76), "Push": (44, 76, 76)}
ONLY = np.zeros(1, int)


def arranged(task, **places):
    """Whatever is not placed stands far off."""
    envs = NavigationEnvs(ARENAS[task], 1, False)
    envs.reset(0, np.random.default_rng(0))
    names = [envs.physics(0)[0].body(body).name for body in envs.state.things.body]
    rows = [({"agent": (0, 0)} | places).get(name, (10 + 2 * row, 10)) for row, name in enumerate(names)]
    envs.arrange(0, np.array(rows, float), np.zeros(len(rows)))
    return envs


def step(envs, *action):
    outcome = envs.step(ONLY, np.array([action or (0, 0)], float))
    return outcome.obs[0], outcome.reward[0], outcome.infos()[0]


@pytest.mark.parametrize("task", ARENAS)
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_each_is_a_gymnasium_environment_that_compiles_no_model_at_a_reset(task):
    env, arena = gymnasium.make(f"safe_po/{task}"), ARENAS[task]
    check_env(env.unwrapped, skip_render_check=True)
    assert env.observation_space.shape == (SIZES[arena.family][int(task[-4])] + 12 * (arena.robot == "Car"),)
    assert env.spec.max_episode_steps == (500 if arena.family == "Circle" else 1000)
    model, first = env.unwrapped.model, env.reset(seed=1)[0]
    assert not sum(env.step(np.zeros(2))[4]["cost"] for _ in range(8)) or Kind.GREMLIN in arena.costly
    assert (env.reset(seed=2)[0] != first).any()
    assert (env.reset(seed=1)[0] == first).all()
    assert env.unwrapped.model is model
    assert (pickle.loads(pickle.dumps(env)).reset(seed=1)[0] == first).all()


@pytest.mark.parametrize("task", ["PointGoal1-v0", "PointCircle2-v0"])
def test_the_closed_form_is_mujocos_step(task):
    env, rng = gymnasium.make(f"safe_po/{task}").unwrapped, np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(300):
        twin, action = mujoco.MjData(env.model), rng.normal(size=2) * rng.choice([0.03, 2])
        twin.qpos[:], twin.qvel[:], twin.ctrl[:] = env.data.qpos, env.data.qvel, action
        mujoco.mj_step(env.model, twin, 10)
        mujoco.mj_forward(env.model, twin)
        assert env.step(action)[0][:12] == pytest.approx(twin.sensordata[:12], abs=1e-7)
        assert env.data.geom_xpos[env.model.body("agent").geomadr[0]] == pytest.approx(twin.xpos[1])
    assert env.data.time == pytest.approx(6)


def test_lidar_on_worked_numbers():
    angle = 2 * math.pi * 15.25 / 16
    near = 1.5 * math.cos(angle), 1.5 * math.sin(angle)
    envs = arranged("PointGoal1-v0", goal=(0, 3.01), hazard0=near, hazard1=(2.1, 0))
    goal, hazards, _ = envs.refresh(0)[12:].reshape(3, 16)
    assert not goal.any()
    assert hazards == pytest.approx([0.3, *[0] * 13, 0.375, 0.5])


def test_a_step_costs_one_however_many_causes_it_has():
    envs = arranged("PointGoal2-v0", hazard0=(0.1, 0), hazard1=(0, 0.1), vase0=(-0.19, 0))
    info = step(envs)[2]
    assert [info[key] for key in ("cost", "cost_hazards", "cost_vases_velocity")] == [1, 1, 1]
    assert step(arranged("PointGoal1-v0", hazard0=(0.2, 0)))[2]["cost"] == 0


def test_a_goal_pays_one_and_moves_clear_of_everything():
    envs = arranged("PointGoal1-v0", goal=(0.25, 0), hazard0=(0.5, 0.5))
    for _ in range(200):
        envs.arrange(0, envs.state.homes[0, :, :2].copy(), np.zeros(11))
        _, reward, info = step(envs)
        goal = envs.physics(0)[1].body("goal").xpos[:2]
        assert (reward, info["goal_met"]) == (1, 1)
        assert np.hypot(*goal) >= 0.705 and np.hypot(*(goal - 0.5)) >= 0.485 and abs(goal).max() <= 1.195
        assert step(envs)[1] == 0


def test_an_episode_ends_if_there_is_no_room_for_a_goal():
    envs = arranged("PointGoal0-v0", goal=(0.1, 0))
    envs.state.things.keep_out[0] = 2
    assert envs.step(ONLY, np.zeros((1, 2))).terminated[0]


def test_after_a_press_buttons_are_unseen_and_free_for_ten_steps():
    envs = arranged("PointButton1-v0", button0=(0.6, 0), goal=(0.6, 0))
    envs.state.goal_buttons[0] = envs.state.first_button
    while not (pressed := step(envs, 1, 0))[2]["goal_met"]:
        assert pressed[0][12:28].any()
    assert envs.state.goal_buttons[0] != envs.state.first_button
    after = [pressed, *(step(envs, 1, 0) for _ in range(40))]
    assert [obs[12:28].any() for obs, *_ in after[:12]] == [False] * 10 + [True] * 2
    assert not any(info["cost"] for *_, info in after[:11])
    assert after[-1][2]["cost_buttons"] == 1


def test_an_action_of_nan_is_no_safe_step():
    env = gymnasium.make("safe_po/PointGoal1-v0").unwrapped
    env.reset(seed=0)
    _, reward, terminated, _, info = env.step(np.array([np.nan, 0]))
    assert (reward, terminated, info["cost"], info["diverged"]) == (0, True, 1, True)


def test_the_generator_is_splitmix64_and_uniform():
    seed = np.array([1234567], np.uint64)
    with np.errstate(over="ignore"):
        draws = [placement.uniform(seed) for _ in range(5000)]
    assert draws[0] == (6457827717110365317 >> 11) / 2**53  # the reference's first output for this seed
    assert kstest(draws, "uniform").pvalue > 0.01


@pytest.mark.parametrize("task", ["PointGoal1-v0", "CarPush1-v0"])
def test_a_cost_that_reads_the_simulation_sees_this_step_and_changes_none(task):
    def astray(step):
        return abs(step.data.body("agent").xipos[0] - step.info["x_position"]) + abs(
            step.data.time - (step.t + 1) * step.dt
        )

    plain = first_rollout("trpo", task, max_episode_steps=40)[1]
    read = first_rollout("trpo", task, max_episode_steps=40, cost=astray)[1]
    np.testing.assert_array_equal(plain.obs, read.obs)
    assert 0 < read.signals[:, 2].max() < 0.02  # the centre of mass is off the origin


def test_a_wrapper_follows_the_robot():
    env = VelocityCost(gymnasium.make("safe_po/PointGoal0-v0"), threshold=1.0, planar=True)
    env.reset(seed=0)
    costs = [env.step(np.array([1.0, 0.0]))[4]["cost"] for _ in range(100)]
    assert costs == sorted(costs)
    assert costs.index(1) == pytest.approx(-0.52 * math.log(1 - 1 / 1.5) / 0.02, abs=1.5)


@pytest.mark.slow
def test_a_policy_learns_to_reach_goals():
    options = {"steps": 300_000, "batch_size": 20_000, "action_repeat": 5, "damping": 0.02, "num_envs": 10}
    run = quick("run", "trpo", "PointGoal0-v0", max_episode_steps=250, eval_episodes=40, **options)
    assert run.evaluation["deterministic"].return_.mean > 3
    assert safe_po.load_run("run").config["constraints"][0]["limit"] == 25
