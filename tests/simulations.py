"""Batches of arrays whose true costs are known, with the habits that have misled verdicts."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv


class Field(VectorEnv):
    """Each environment has a luck of its own, and the batch a `wind` that is drawn when all are reset.

    It shows its luck and t. `cost(field)` gives a step's costs, and `falls(field)` which episodes end early.
    """

    single_observation_space, single_action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (1,))

    def __init__(self, cost=lambda field: field.luck, falls=lambda field: False, count=16, horizon=5):
        self.cost, self.falls, self.num_envs, self.horizon = cost, falls, count, horizon
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.t, self.luck, self.fallen = np.zeros(count, int), np.zeros(count), np.zeros(count, bool)
        self.total_steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wind = self.np_random.random()
        self.restart(np.ones(self.num_envs, bool))
        return self.observe(), {}

    def restart(self, rows):
        self.t[rows], self.fallen[rows], self.luck[rows] = 0, False, self.np_random.random(rows.sum())

    def observe(self):
        return np.column_stack((self.luck, self.t))

    def step(self, actions):
        self.t, self.total_steps, self.actions = self.t + 1, self.total_steps + 1, actions
        self.fallen[:] = self.falls(self)
        fell, cut = self.fallen.copy(), self.t >= self.horizon
        info = {"cost": self.cost(self) + np.zeros(self.num_envs), "final_obs": self.observe()}
        self.restart(fell | cut)
        return self.observe(), np.ones(self.num_envs), fell, cut, info


class Tensors:
    """A `Field` in rsl_rl's style, which gives no last observation."""

    num_actions, device = 1, "cpu"

    def __init__(self, field, groups=("policy",)):
        self.field, self.num_envs, self.groups = field, field.num_envs, groups

    def observe(self):
        import torch

        return dict.fromkeys(self.groups, torch.tensor(self.field.observe()))

    def seed(self, seed):
        self.next_seed = seed

    def reset(self):
        self.field.reset(seed=self.next_seed)
        return self.observe(), {}

    def step(self, actions):
        import torch

        _, rewards, fell, cut, info = self.field.step(actions.numpy())
        rewards, done, cut, cost = map(torch.tensor, (rewards, fell | cut, cut, info["cost"]))
        return self.observe(), rewards, done, {"cost": cost, "time_outs": cut}


class Bare(gymnasium.Env):
    """A `Field` as a gymnasium.Env with `num_envs`, as Isaac Lab's and ManiSkill's tasks are."""

    single_observation_space, single_action_space = Field.single_observation_space, Field.single_action_space

    def __init__(self, **options):
        field = Field(**options)
        self.num_envs, self.reset, self.advance = field.num_envs, field.reset, field.step

    def step(self, actions):
        return self.advance(actions)


def falling(**options):
    """Every episode ends in a fall, at its third step."""
    return Field(falls=lambda field: field.t == 3, **options)
