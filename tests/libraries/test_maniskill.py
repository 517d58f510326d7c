"""ManiSkill's real wrappers, over toy physics. Its own needs Vulkan."""

import gymnasium
import pandas
import pytest
import torch
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from mani_skill.utils.registration import TimeLimitWrapper
from mani_skill.vector.wrappers.gymnasium import ManiSkillVectorEnv
from mani_skill.vector.wrappers.sb3 import ManiSkillSB3VectorEnv

import safe_po

COUNT, HORIZON = 512, 50


class Toy(gymnasium.Env):
    """As ManiSkill's BaseEnv, it never resets itself. Each step costs 1, and ends an episode by chance."""

    single_observation_space, single_action_space = Box(-9, 99, (2,)), Box(-1, 1, (1,))
    observation_space, action_space = (
        batch_space(each, COUNT) for each in (single_observation_space, single_action_space)
    )
    num_envs, device, reconfiguration_freq = COUNT, torch.device("cpu"), 0

    def __init__(self):
        self.metadata, self.elapsed_steps = {}, torch.zeros(COUNT, dtype=torch.int32)
        self.start, self.fallen = torch.zeros(COUNT), torch.zeros(COUNT, dtype=torch.bool)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        rows = (options or {}).get("env_idx", torch.arange(COUNT))
        self.elapsed_steps[rows], self.fallen[rows] = 0, False
        self.start[rows] = torch.tensor(self.np_random.random(len(rows))).float()
        return self.observe(), {"cost": torch.zeros(COUNT)}

    def observe(self):
        return torch.stack((self.start, self.elapsed_steps.float()), 1)

    def step(self, action):
        self.elapsed_steps += 1
        self.fallen |= torch.tensor(self.np_random.random(COUNT) < 0.02)
        never = torch.zeros(COUNT, dtype=torch.bool)
        return self.observe(), torch.ones(COUNT), self.fallen.clone(), never, {"cost": torch.ones(COUNT)}


def limited(env):
    return TimeLimitWrapper(env, HORIZON)


KINDS = {
    "bare": limited,
    "vector": lambda env: ManiSkillVectorEnv(limited(env), record_metrics=True),
    "vector without resets": lambda env: ManiSkillVectorEnv(limited(env), auto_reset=False),
}
SMALL = {"steps": 60_000, "quiet": True, "out": "run"}


@pytest.mark.parametrize("kind", KINDS)
def test_every_steps_cost_arrives_and_a_fall_is_seen_before_the_reset(kind):
    toy = Toy()
    falls = safe_po.Constraint(
        "falls", cost=safe_po.batch_cost(lambda step: toy.fallen), limit=0, chance=0.05
    )
    env = KINDS[kind](toy)
    run = safe_po.train("cpo", env, constraints=[safe_po.Constraint("cost", limit=10), falls], **SMALL)
    logged = pandas.read_csv(run.path / "episodes.csv")
    assert (logged["cost.cost"] == logged["length"]).all()
    assert (logged["cost.falls"] == 1)[logged["length"] < HORIZON].all()
    assert {each.verdict for each in run.evaluation["stochastic"].constraints.values()} == {"not met"}
    result = safe_po.evaluate(run, limit={"cost": 40}, episodes=800, quiet=True).constraints["cost"]
    assert (result.mean, result.verdict) == (pytest.approx((1 - 0.98**HORIZON) / 0.02, rel=0.06), "met")
    assert getattr(env, "auto_reset", False) == (kind == "vector")


def test_its_stable_baselines_wrapper_overwrites_the_last_observation_and_earns_no_met():
    """On the CPU, its `terminal_observation` is a view of the row that the reset then writes to."""
    steps = safe_po.batch_cost(lambda step: step.next_obs[:, 1] - step.obs[:, 1])
    run = safe_po.train(
        "cpo",
        ManiSkillSB3VectorEnv(Toy()),
        constraints=[safe_po.Constraint("steps", cost=steps, limit=1e4, worst=1e4)],
        **SMALL,
    )
    result = run.evaluation["stochastic"].constraints["steps"]
    assert result.verdict == "undecided"
    assert "last observation" in result.doubts[0]
