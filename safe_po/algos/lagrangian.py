"""Lagrange multipliers from a PID controller (Stooke et al., 2020), around an unconstrained algorithm."""

import warnings
from dataclasses import replace

import numpy as np
import torch

from safe_po.algos.protocol import Algorithm
from safe_po.errors import SafePOWarning
from safe_po.ops.pid import PID
from safe_po.rollout.batch import Batch
from safe_po.settings.algorithms import LagrangianSettings

_MIN_STD = 1e-8  # of cost advantages, in limits


class Lagrangian:
    def __init__(self, inner: Algorithm, settings: LagrangianSettings) -> None:
        self._inner, self._settings = inner, settings
        self._controller = PID(settings.kp, settings.ki, settings.kd, settings.max_multiplier)
        self._warned: set[str] = set()

    def update(self, batch: Batch) -> dict[str, float]:
        settings = self._settings
        multipliers = self._controller.update(np.minimum(batch.excess(settings.margin), settings.max_error))
        for index in np.flatnonzero((multipliers >= settings.max_multiplier) & (batch.costs > batch.limits)):
            self._warn_of_cap(batch.names[index])

        weights = torch.from_numpy(multipliers * ~(batch.silent & settings.skip_silent)).to(batch.advantages)
        spread = batch.cost_advantages.square().mean(dim=0).sqrt().clamp(min=_MIN_STD)
        advantages = (batch.advantages - batch.cost_advantages @ (weights / spread)) / (1 + weights.sum())
        metrics = self._inner.update(replace(batch, advantages=advantages))
        return metrics | {f"multiplier.{name}": x for name, x in zip(batch.names, multipliers, strict=True)}

    def _warn_of_cap(self, name: str) -> None:
        if name not in self._warned:
            self._warned.add(name)
            warnings.warn(
                f"The multiplier of {name!r} is at its cap, {self._settings.max_multiplier:g}, while the "
                "cost is over its limit. The limit may be out of reach; if not, raise --max-multiplier.",
                SafePOWarning,
                stacklevel=1,
            )
