"""What a policy keeps between the steps of an episode, and what its network sees of that.

The state is one row of numbers for each episode, all zero at its start. The same arithmetic runs on NumPy
arrays and, to be exported, on torch tensors: `xp` is either module.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from safe_po.policies.heads import Head
from safe_po.policies.scaling import Scaling


@dataclass(frozen=True)
class Spent:
    """A cost whose sum so far the policy sees."""

    name: str
    discount: float
    unit: float  # the size of its limit in training, or 1 at limit 0


class State(NamedTuple):
    """The columns of a state, in order."""

    t: Any
    wait: Any  # steps for which the sample is still held
    sample: Any
    spent: Any
    seen: Any  # the network's inputs at the last decision, but for time, costs and the oldest step


@dataclass(frozen=True)
class Memory:
    action_repeat: int = 1
    history: int = 1
    horizon: int | None = None  # if the policy sees the time
    spent: tuple[Spent, ...] = ()

    @property
    def adds_inputs(self) -> bool:
        return bool(self.history > 1 or self.horizon or self.spent)

    @property
    def is_needed(self) -> bool:
        return self.adds_inputs or self.action_repeat > 1

    @property
    def cost_names(self) -> list[str]:
        return [each.name for each in self.spent]

    def input_size(self, features: int, head: Head) -> int:
        earlier = (self.history - 1) * (features + head.layout.size)
        return features + earlier + bool(self.horizon) + len(self.spent)

    def state_size(self, features: int, head: Head) -> int:
        seen = features + (self.history - 2) * (features + head.layout.size) if self.history > 1 else 0
        return 2 + head.dimensions + len(self.spent) + seen

    def split(self, state: Any, head: Head) -> State:
        held = 2 + head.dimensions
        spent = held + len(self.spent)
        return State(state[:, :1], state[:, 1:2], state[:, 2:held], state[:, held:spent], state[:, spent:])

    def inputs(self, obs: Any, state: Any, costs: Any, head: Head, xp: Any = np) -> Any:
        """The observation; each earlier one, newest first, and its action; the time; and the costs so far.

        An earlier observation is given as the change that followed it. Two in a row are nearly equal, and
        scaling would not bring out their difference, which is where a speed shows.
        """
        if not self.adds_inputs:
            return obs
        before, parts, features = self.split(state, head), [obs], obs.shape[1]
        has_begun = before.t > 0
        if self.history > 1:
            last = obs - before.seen[:, :features], head.features(before.sample, xp)
            parts += [xp.where(has_begun, xp.concatenate(last, axis=1), 0.0), before.seen[:, features:]]
        if self.horizon:
            parts.append(xp.where(before.t < self.horizon, before.t / self.horizon, 1.0))
        if self.spent:
            discounts, units = xp.asarray(
                [(each.discount, each.unit) for each in self.spent], dtype=obs.dtype
            ).T
            parts.append(xp.where(has_begun, before.spent + discounts ** (before.t - 1) * costs / units, 0.0))
        return xp.concatenate(parts, axis=1)

    def advance(self, inputs: Any, state: Any, samples: Any, head: Head, xp: Any = np) -> tuple[Any, Any]:
        """The samples to act on, which are the held ones unless a decision is due, and the next state."""
        before = self.split(state, head)
        is_due = before.wait < 1
        # A countdown of its own, since `t` stops rising in float32 if an episode is never ended.
        wait = xp.where(is_due, before.wait + (self.action_repeat - 1), before.wait - 1)
        samples = xp.where(is_due, samples, before.sample)
        seen = xp.where(is_due, inputs[:, : before.seen.shape[1]], before.seen) if self.history > 1 else None
        spent = inputs[:, -len(self.spent) :] if self.spent else None
        after = State(before.t + 1, wait, samples, spent, seen)
        return samples, xp.concatenate([part for part in after if part is not None], axis=1)

    def scaling(self, of_observations: Scaling, head: Head) -> Scaling:
        """A fixed scaling for all inputs. Actions, time and costs have their own units already."""
        mean, std = of_observations.mean, of_observations.std
        spreads = np.r_[std, np.tile(np.r_[std, np.ones(head.layout.size)], self.history - 1)]
        size = self.input_size(len(mean), head)
        return Scaling(
            np.pad(mean, (0, size - len(mean))), np.pad(spreads, (0, size - len(spreads)), constant_values=1)
        )

    def converted(self, scaling: Scaling, earlier: "Memory") -> Scaling:
        """Under which this one's inputs scale as the `earlier` one's did, though their units differ."""
        then, now = (
            [each.horizon] * bool(each.horizon) + [cost.unit for cost in each.spent]
            for each in (earlier, self)
        )
        ratios = np.r_[
            np.ones(len(scaling.mean) - len(now)), np.divide(np.array(then, float), np.array(now, float))
        ]
        return Scaling(scaling.mean * ratios, scaling.std * ratios)

    def __str__(self) -> str:
        """As the flags that ask for it."""
        asked = {
            f"--action-repeat {self.action_repeat}": self.action_repeat > 1,
            f"--history {self.history}": self.history > 1,
            "--observe time": self.horizon,
            f"--observe spent (of {', '.join(self.cost_names)})": self.spent,
        }
        return " ".join(flag for flag, is_set in asked.items() if is_set) or "no state"


NO_MEMORY = Memory()
