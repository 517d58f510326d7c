"""Transforms: each takes a `Rollout` and gives a `Rollout`, on the way from the collector to the learner.

Chance and tail limits have theirs in risk_limits.py.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from safe_po.rollout.rollout import Rollout
from safe_po.rollout.segments import Segments
from safe_po.settings.constraints import CostSpec
from safe_po.training.risk_limits import spent


@dataclass(frozen=True)
class FrameSkip:
    """Merges the steps for which an action was held, so that the learner sees one row for each decision."""

    repeat: int
    discounts: Sequence[float]  # of each cost, per step

    def __call__(self, played: Rollout) -> Rollout:
        """Each cost is discounted within a decision too, so an episode's total stays exact."""
        held_for = played.t % self.repeat
        rows, weights = np.flatnonzero(held_for == 0), np.array([1.0, *self.discounts]) ** held_for[:, None]
        taken = replace(
            played,
            obs=played.obs[rows],
            samples=played.samples[rows],
            masks=played.masks[rows],
            applied=played.applied[rows, :0],  # a shield may change a held action at each step
            signals=np.add.reduceat(weights * played.signals, rows),
            lengths=-(-played.lengths // self.repeat),
        )
        return replace(taken, first_t=taken.first_t // self.repeat) if isinstance(taken, Segments) else taken


def punish_overspending(costs: Sequence[CostSpec], penalty: float, played: Rollout) -> Rollout:
    """Sauté RL (Sootla et al., 2022): once an episode is over a limit, its steps earn less than any other."""
    is_over, rewards = np.zeros(len(played.obs), bool), played.signals[:, 0]
    for index, cost in enumerate(costs):
        if cost.limit is not None:
            is_over |= spent(played, index, cost.discount)[1] > cost.limit
    spread = np.ptp(rewards) or abs(rewards[0]) or 1.0
    rewards = np.where(is_over, min(rewards.min(), 0) - penalty * spread, rewards)
    return replace(played, signals=np.column_stack((rewards, played.signals[:, 1:])))


def end_at(horizon: int, played: Rollout) -> Rollout:
    """Treat the time limit as a true end, for a policy that sees the time. No critic has seen a later one."""
    is_at_horizon = played.t[played.starts] + played.lengths >= horizon
    return replace(played, terminated=played.terminated | is_at_horizon)


def fill_critic_info(played: Rollout) -> Rollout:
    """Put the mean in the place of the critics' info, where a reset did not give it."""
    means = np.nanmean(np.concatenate((played.obs, played.final_obs)), axis=0)
    return replace(played, obs=np.where(np.isnan(played.obs), means, played.obs))
