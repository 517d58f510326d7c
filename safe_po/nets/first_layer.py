"""Fitting a network's first linear layer to a change of the observation scaling, in place."""

import torch
from torch import Tensor

from safe_po.acting.scaling import Scaling, constant_features
from safe_po.nets.flat import to_numpy
from safe_po.ops.moments import Moments


@torch.no_grad()
def absorb(weight: Tensor, bias: Tensor, before: Scaling, after: Scaling) -> None:
    """Make `weight` [..., out, in] and `bias` give under `after` what they gave under `before`."""
    old = to_numpy(weight)
    weight.copy_(torch.from_numpy(old * (after.std / before.std)))
    bias.copy_(torch.from_numpy(to_numpy(bias) + old @ ((after.mean - before.mean) / before.std)))


@torch.no_grad()
def ignore_constant_features(weight: Tensor, moments: Moments) -> None:
    """A feature that has yet to vary has no known scale, so it starts with no influence."""
    weight.mul_(torch.from_numpy(~constant_features(moments)).to(weight))
