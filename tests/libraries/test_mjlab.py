"""mjlab's real Go1 task on the CPU, and our own tasks on the MuJoCo that it pins."""

import runpy
from collections import Counter
from pathlib import Path

import mjlab.tasks  # noqa: F401  (it registers them)
import mujoco
import numpy as np
import pandas
import pytest
import torch
from mjlab.envs import ManagerBasedRlEnv
from mjlab.managers import CurriculumTermCfg
from mjlab.rl import RslRlVecEnvWrapper
from mjlab.tasks.registry import load_env_cfg

import safe_po
from safe_po import Constraint, SafePOWarning, robot_costs
from safe_po_envs.tasks import TASKS

COUNT, LENGTH = 8, 12
SMALL = {"steps": 3 * COUNT * LENGTH, "batch_size": COUNT * LENGTH, "quiet": True, "out": "run"}


def forces(env):
    return env.scene["feet_ground_contact"].data.force.norm(dim=-1).sum(dim=1).double() / 100


class Counted(ManagerBasedRlEnv):
    """It adds up its own contact forces, and notes each episode that ends."""

    def __init__(self, curriculum=None):
        cfg = load_env_cfg("Mjlab-Velocity-Flat-Unitree-Go1")
        cfg.scene.num_envs, cfg.episode_length_s, cfg.curriculum = COUNT, LENGTH * 0.02, curriculum or {}
        super().__init__(cfg, "cpu")
        self.totals, self.episodes = torch.zeros(COUNT, dtype=torch.float64), []

    def step(self, action):
        result = super().step(action)
        self.totals += forces(self)
        self.extras["load"] = forces(self)
        self.episodes += self.totals[result[2] | result[3]].tolist()
        return result

    def _reset_idx(self, env_ids=None):
        self.totals[env_ids] = 0
        super()._reset_idx(env_ids)


@pytest.mark.parametrize("wrap", [lambda env: env, lambda env: RslRlVecEnvWrapper(env, clip_actions=100.0)])
def test_logged_contact_costs_are_those_counted_inside_the_simulator(wrap):
    env = Counted()
    costs = [
        Constraint("contact", cost=safe_po.batch_cost(lambda step: forces(env)), limit=100),
        Constraint("load", cost="info:load", limit=None),
        Constraint("size", cost=safe_po.batch_cost(lambda step: abs(step.action).mean(axis=1)), limit=None),
    ]
    run = safe_po.train("cpo", wrap(env), constraints=costs, eval_episodes=30, **SMALL)
    logged = pandas.read_csv(run.path / "episodes.csv")
    assert len(logged) >= 3 * COUNT
    assert logged["cost.contact"].min() > 0
    assert not Counter(logged["cost.contact"].round(6)) - Counter(np.round(env.episodes, 6))
    assert logged["cost.load"].tolist() == pytest.approx(logged["cost.contact"].tolist())
    assert (logged["cost.size"] / logged["length"]).max() < 1
    assert run.policy.act(np.zeros(env.single_observation_space.spaces["actor"].shape)).shape == (12,)
    assert [each.constraints["contact"].verdict for each in run.evaluation.values()] == ["met", "met"]
    assert env.cfg.auto_reset


class Doubles:
    """A user's wrapper that changes the observations, so that the simulator must go on resetting itself."""

    def __init__(self, env):
        self.env, self.num_envs = env, env.num_envs

    def reset(self):
        obs, extras = self.env.reset()
        return {"actor": 2 * obs["actor"]}, extras

    def step(self, actions):
        obs, *rest = self.env.step(actions)
        return {"actor": 2 * obs["actor"]}, *rest


def test_behind_a_wrapper_that_changes_observations_a_cost_is_read_at_the_hook():
    env = Counted()
    last = safe_po.batch_cost(lambda step: env.episode_length_buf == LENGTH)
    run = safe_po.train(
        "cpo", Doubles(env), constraints=[Constraint("last", cost=last, limit=2)], eval_episodes=0, **SMALL
    )
    logged = pandas.read_csv(run.path / "episodes.csv")
    assert (logged["cost.last"] == (logged["length"] == LENGTH)).all()
    assert (logged["length"] == LENGTH).any()


def test_only_a_policys_whole_episodes_move_a_curriculum_and_its_verdict_is_withheld():
    seen = []
    env = Counted(
        {"level": CurriculumTermCfg(lambda env, ids: seen.extend(env.episode_length_buf[ids].tolist()))}
    )
    with pytest.warns(SafePOWarning, match=r"has a curriculum \(level\)"):
        run = safe_po.train("cpo", env, cost="info:load", limit=1000, eval_episodes=30, **SMALL)
    moves = [length for length in seen if length]
    assert set(moves) == {LENGTH}
    assert len(moves) == 3 * COUNT + 2 * 30 - run.evaluation["deterministic"].round_size
    result = run.evaluation["stochastic"].constraints["load"]
    assert (result.verdict, len(result.doubts)) == ("undecided", 1)


def test_ready_costs_count_what_mjlab_reports_of_its_joints():
    env = Counted()
    robot = env.scene["robot"].data
    pairs = {
        "torque": (robot_costs.joint_torque(threshold=4), lambda env: robot.actuator_force.abs() > 4),
        "speed": (robot_costs.joint_speed(threshold=2), lambda env: robot.joint_vel.abs() > 2),
    }
    costs = [Constraint(name, cost=ours, limit=5) for name, (ours, _) in pairs.items()]
    costs += [
        Constraint(f"their_{name}", cost=safe_po.simulator_cost(theirs), limit=None)
        for name, (_, theirs) in pairs.items()
    ]
    run = safe_po.train("ppo-lag", env, constraints=costs, eval_episodes=0, **SMALL)
    logged = pandas.read_csv(run.path / "episodes.csv")
    for name in pairs:  # mjlab lists its joints in another order than its motors
        ours, theirs = (np.sort(logged.filter(like=f"cost.{each}{name}."), axis=1) for each in ("", "their_"))
        assert ours.shape[1] == 12 and ours.any()
        assert (ours == theirs).all()


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
def test_the_go1_example_trains_and_exports(monkeypatch):
    flags = "--num-envs 8 --steps 300 --seconds 0.2 --eval-episodes 2"
    monkeypatch.setattr("sys.argv", ["go1.py", *flags.split()])
    runpy.run_path(str(Path(__file__).parents[2] / "scripts/examples/go1.py"), run_name="__main__")
    assert len(safe_po.load_run("runs/go1").evaluation["deterministic"].constraints) == 62
    assert Path("runs/go1/policy.onnx").is_file()


def test_the_check_names_the_library():
    result = safe_po.check(Counted(), cost="info:load")
    assert (result.kind, result.time_limit) == (f"an mjlab task, with {COUNT} environments", LENGTH)
    assert result.independent


@pytest.mark.parametrize("task", TASKS)
def test_each_built_in_task_plays_on_mjlabs_mujoco(task):
    assert mujoco.__version__.startswith("3.11.")
    assert safe_po.check(task, max_episode_steps=20).independent


def test_a_built_in_task_trains_on_mjlabs_mujoco():
    run = safe_po.train("cpo", "SafetyHopperVelocity-v1", steps=60_000, quiet=True, out="run")
    assert run.progress["return"].iloc[-1] > 3 * run.progress["return"].iloc[0]
    assert run.evaluation["stochastic"].diverged == 0
