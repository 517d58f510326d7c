"""Isaac Lab's real `step`, `reset` and wrappers, over toy physics. Isaac Sim needs a GPU, and is mocked."""

import importlib.util
import sys
from importlib.metadata import distribution
from types import SimpleNamespace
from unittest.mock import MagicMock, patch

import gymnasium
import numpy as np
import pandas
import pytest
import rl_games.common.ivecenv
import rsl_rl.env  # noqa: F401  (these are imported first, so that they outlast the mocks)
import skrl.envs.wrappers.torch
import stable_baselines3  # noqa: F401
import tensordict  # noqa: F401
import torch
from gymnasium.spaces import Box, Dict

import safe_po
from safe_po import Constraint

COUNT, HORIZON = 64, 20
SOURCE = distribution("isaaclab").locate_file("isaaclab/source")
MOCKED = [
    *("omni", "omni.kit", "omni.kit.app", "omni.physx", "isaacsim", "isaacsim.core.simulation_manager"),
    *(
        "isaaclab",
        "isaaclab.envs",
        "isaaclab.managers",
        "isaaclab.scene",
        "isaaclab.sim",
        "isaaclab.ui.widgets",
    ),
    *(f"isaaclab.utils.{name}" for name in ("noise", "seed", "timer", "version")),
    *(f"isaaclab.envs.{name}" for name in ("common", "direct_rl_env_cfg", "ui", "utils.spaces")),
    *("isaaclab.envs.manager_based_env_cfg", "isaaclab.envs.manager_based_rl_env_cfg"),
    *("isaaclab.envs.utils.io_descriptors", "isaaclab.sim.utils.stage", "rl_games.common.env_configurations"),
]


def load(name):
    spec = importlib.util.spec_from_file_location(
        name, SOURCE / name.partition(".")[0] / f"{name.replace('.', '/')}.py"
    )
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


with patch.dict(
    sys.modules, {name: MagicMock() for name in MOCKED} | {"rl_games.common.vecenv": rl_games.common.ivecenv}
):
    load("isaaclab.envs.manager_based_env")
    envs = sys.modules["isaaclab.envs"]
    envs.DirectRLEnv = load("isaaclab.envs.direct_rl_env").DirectRLEnv
    envs.ManagerBasedRLEnv = load("isaaclab.envs.manager_based_rl_env").ManagerBasedRLEnv
    RslRl = load("isaaclab_rl.rsl_rl.vecenv_wrapper").RslRlVecEnvWrapper
    Sb3 = load("isaaclab_rl.sb3").Sb3VecEnvWrapper
    RlGames = load("isaaclab_rl.rl_games.rl_games").RlGamesVecEnvWrapper


class Idle:
    """Stands for the scene, the simulation and the managers that do nothing here."""

    active_terms = available_modes = ()
    num_envs, device, total_action_dim = COUNT, "cpu", 1

    def __init__(self, **methods):
        vars(self).update(methods)

    def __getattr__(self, name):
        return lambda *_, **__: {}


class Physics:
    """Each step costs 2. One episode in five ends in a fall, at its tenth step."""

    num_envs, device, max_episode_length, render_mode, physics_dt, step_dt = COUNT, "cpu", HORIZON, None, 1, 1

    def __init__(self, staggers=False):
        self.staggers, self._is_closed, self.extras, self.rng = staggers, True, {}, np.random.default_rng(0)
        self.cfg = SimpleNamespace(
            decimation=1, sim=SimpleNamespace(render_interval=1), is_finite_horizon=False
        )
        vars(self.cfg).update(
            dict.fromkeys(("events", "action_noise_model", "observation_noise_model", "wait_for_textures"))
        )
        self.scene, self.sim = Idle(), Idle(step=self.advance)
        self._sim_step_counter = self.common_step_counter = 0
        self.episode_length_buf = torch.zeros(COUNT, dtype=torch.long)
        self.reset_terminated, self.reset_time_outs, self.contact = torch.zeros((3, COUNT), dtype=torch.bool)
        self.luck, self.age = torch.zeros((2, COUNT))
        self.single_observation_space = Dict(
            policy=Box(-np.inf, np.inf, (2,)), critic=Box(-np.inf, np.inf, (5,))
        )
        self.single_action_space = Box(-np.inf, np.inf, (1,))
        self.observation_space, self.action_space = (
            gymnasium.vector.utils.batch_space(each, COUNT)
            for each in (self.single_observation_space, self.single_action_space)
        )

    def seed(self, seed=-1):
        self.rng = np.random.default_rng(abs(seed))

    def advance(self, render):
        self.age += 1
        self.contact[:] = (self.luck < 0.2) & (self.age == 10)
        self.extras["cost"] = torch.full((COUNT,), 2.0)

    def _get_observations(self, update_history=False):
        return {"policy": torch.stack((self.luck, self.age), 1), "critic": torch.zeros(COUNT, 5)}

    def _get_dones(self):
        return self.contact.clone(), self.episode_length_buf >= HORIZON

    def _get_rewards(self, dt=None):
        return torch.ones(COUNT)

    def _reset_idx(self, env_ids):
        super()._reset_idx(env_ids)
        self.age[env_ids], self.contact[env_ids] = 0, False
        self.luck[env_ids] = torch.tensor(self.rng.random(len(env_ids))).float()
        if self.staggers and len(env_ids) == COUNT:  # as Isaac Lab's own quadcopter and ANYmal do
            self.episode_length_buf[:] = torch.tensor(self.rng.integers(0, HORIZON, COUNT))


class Direct(Physics, envs.DirectRLEnv):
    _pre_physics_step = _apply_action = lambda *_: None


class Managed(Physics, envs.ManagerBasedRLEnv):
    def __init__(self, staggers=False):
        super().__init__(staggers)
        for name in ("action", "recorder", "command", "event", "curriculum"):
            setattr(self, f"{name}_manager", Idle())
        self.observation_manager, self.reward_manager = (
            Idle(compute=self._get_observations),
            Idle(compute=self._get_rewards),
        )
        self.termination_manager = ends = Idle(compute=lambda: self.end(ends))

    def end(self, ends):
        ends.terminated, ends.time_outs = self._get_dones()
        return ends.terminated | ends.time_outs


WRAPPERS = {
    "bare": lambda env: env,
    "rsl_rl": lambda env: RslRl(env, clip_actions=100.0),
    "Stable-Baselines3": lambda env: Sb3(env, fast_variant=False),
    "RL-Games": lambda env: RlGames(env, "cpu", 1e3, 100.0),
    "skrl": lambda env: skrl.envs.wrappers.torch.wrap_env(env, "isaaclab"),
}


@pytest.mark.parametrize("staggers", [False, True])
@pytest.mark.parametrize("task", [Direct, Managed])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_costs_see_whole_episodes_and_the_state_before_the_reset(wrapper, task, staggers):
    env = task(staggers)
    costs = [
        Constraint("cost", limit=45),
        Constraint("contact", cost=safe_po.batch_cost(lambda step: env.contact), limit=0, chance=0.05),
        Constraint("steps", cost=lambda step: step.next_obs[1] - step.obs[1], limit=25),
        Constraint("size", cost=lambda step: abs(step.action[0]), limit=None),
    ]
    options = {"steps": 4000, "batch_size": 1300, "eval_episodes": 150, "quiet": True, "out": "run"}
    run = safe_po.train("cpo", WRAPPERS[wrapper](env), constraints=costs, **options)
    logged = pandas.read_csv(run.path / "episodes.csv")
    assert set(logged["length"]) == {10, HORIZON}
    assert (logged["cost.cost"] == 2 * logged["length"]).all()
    assert (logged["cost.steps"] == logged["length"]).all()
    assert (logged["cost.contact"] == (logged["length"] == 10)).all()
    assert run.progress["cost.size"][0] / run.progress["length"][0] == pytest.approx(0.6, abs=0.15)
    result = run.evaluation["stochastic"]
    assert [each.verdict for each in result.constraints.values()] == ["met", "not met", "met", None]
    assert "_reset_idx" not in vars(env)
