"""The density of a given action, in the environment's units."""

from typing import Any

import numpy as np
import torch

from safe_po.nets.actions import Discrete
from safe_po.nets.actor import Actor
from safe_po.nets.categorical import Categorical
from safe_po.nets.gaussian import Gaussian, SquashedGaussian
from safe_po.nets.layout import Shape
from safe_po.ops import Array
from safe_po.system.errors import InputError


def action_log_prob(actor: Actor, outputs: Array, action: Any, batch: Shape) -> Array:
    head, scores = actor.head, torch.from_numpy(outputs).double()
    if isinstance(head, Discrete):
        indices = head.layout.indices(action, batch, "action").reshape(-1, head.dimensions)
        return Categorical.of(scores, head.layout.counts).log_prob(torch.from_numpy(indices)).numpy()
    if not head.half_range.all():
        raise InputError("An action's two bounds are equal, so actions have no density.")
    actions = head.layout.encode(action, batch, "action").reshape(-1, head.dimensions)
    half_range, log_std = head.half_range.ravel().astype(np.float64), torch.tensor(actor.log_std).double()
    unit = torch.from_numpy((actions - head.centre.ravel()) / half_range)
    if not head.squashed:
        return Gaussian(scores, log_std).log_prob(unit).numpy() - np.log(half_range).sum()
    outside = ((actions < head.low.ravel()) | (actions > head.high.ravel())).any(axis=1)
    density = SquashedGaussian(scores, log_std).action_log_prob(unit.clamp(-1, 1)).numpy()
    return np.where(outside, -np.inf, density - np.log(half_range).sum())
