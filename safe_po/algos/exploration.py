"""How much a policy explores: a reward for entropy early in a run, and less noise late in it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from safe_po.algos.batch import Batch
from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.ops.step import line_search
from safe_po.policies.flat import to_numpy
from safe_po.policies.gaussian import Gaussian

_BONUS, EXPLORED_BY = 0.05, 0.6  # beside advantages of unit spread; of the run
_EARLY_FALL, _LATER_FALL = 0.7, 1.3  # of the log standard deviation
_LOWERED_FROM, _LOWERED_BY = 0.3, 0.9  # of the run; the last updates are left to settle the cost
_KL_SHARE = 0.5  # of δ, so that the rest of the update can answer it


@dataclass
class EntropyBonus:
    """Adds to each advantage a term whose policy gradient is the entropy's, so it serves any algorithm."""

    first: float | None = None  # the mean log standard deviation

    @torch.no_grad()
    def __call__(self, batch: Batch, clock: Clock) -> Batch:
        surprise, extra, is_collapsing = self._measure(batch, clock)
        bonus = _BONUS * (1 - clock.ramp_once(0, EXPLORED_BY)) + extra
        if is_collapsing and (power := surprise.square().sum()):
            # This much cancels the reward's gradient on the entropy. A cost may still lower it.
            bonus = max(bonus, -(batch.advantages @ surprise / power).item())
        return replace(batch, advantages=batch.advantages + bonus * surprise)

    def _measure(self, batch: Batch, clock: Clock) -> tuple[Tensor, float, bool]:
        """Each action's surprise, an addition to the bonus, and whether the entropy is falling too early."""
        old: Any = batch.old
        # Wide noise is clipped away, so its entropy could be had without end.
        is_narrow = old.log_std < -0.3 * np.log(len(old.log_std))
        squares = ((batch.actions - old.mean) * torch.exp(-old.log_std)).square()
        # The KL bound scales the mean's step with the noise, so noise that falls early stalls learning.
        log_std = old.log_std.mean().item()
        self.first = log_std if self.first is None else self.first
        allowed = _EARLY_FALL + _LATER_FALL * clock.ramp_once(EXPLORED_BY / 2, EXPLORED_BY)
        is_collapsing = clock.furthest < EXPLORED_BY and log_std < self.first - allowed
        return ((squares - 1) / 2 * is_narrow).mean(dim=1), 0.0, is_collapsing


@torch.no_grad()
def lower_noise(log_std: Tensor, final: float, step: Any, batch: Batch, clock: Clock) -> Batch:
    """Move the noise towards `final`, so that the policy which is constrained becomes the one that ships.

    It goes as far as half of the `step` settings' δ allows, and no cost is predicted to pass its limit.
    """
    old, room = batch.old, np.maximum(batch.limits - batch.costs, 0)
    assert isinstance(old, Gaussian)
    allowed = _KL_SHARE * (step.max_kl * step.decay(clock.progress))

    def measure() -> Array:
        new = replace(old, log_std=log_std)
        return to_numpy(torch.cat((batch.kl(new)[None], batch.changes(new)[1:])))

    def accept(found: Array) -> bool:
        return bool(found[0] <= allowed and (batch.inactive | (found[1:] <= room)).all())

    def assign(values: Array) -> None:
        log_std.copy_(torch.from_numpy(values))

    if clock.progress >= _LOWERED_FROM and (fall := _fall(log_std, final, clock)):
        line_search(to_numpy(log_std), np.full(len(log_std), -fall), assign, measure, accept, 0.8, 20)
    return batch


@torch.no_grad()
def lower_noise_unchecked(log_std: Tensor, final: float, clock: Clock) -> None:
    """The same after the update, for an algorithm that takes the policy to be the one that played."""
    log_std.sub_(_fall(log_std, final, clock))


def _fall(log_std: Tensor, final: float, clock: Clock) -> float:
    """This batch's share of what is left."""
    left = max(log_std.mean().item() - final, 0)
    return left * clock.advance / max(_LOWERED_BY - clock.progress, clock.advance)
