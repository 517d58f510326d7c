"""From a torch policy to the actor that plays it."""

from typing import Any

from torch import Tensor

from safe_po.acting.actions import Head
from safe_po.acting.actor import Actor, Layers, Network
from safe_po.acting.layout import Layout
from safe_po.acting.scaling import Scaling
from safe_po.acting.user_network import UserNetwork
from safe_po.nets.categorical import CategoricalPolicy
from safe_po.nets.gaussian import GaussianPolicy
from safe_po.nets.mlp import linear_layers
from safe_po.ops import Array

TorchPolicy = GaussianPolicy | CategoricalPolicy


def snapshot(policy: TorchPolicy, observations: Layout, head: Head, scaling: Scaling, source: Any) -> Actor:
    """`source` makes a user's network, and is None for the built-in one."""
    network: Network
    if source is None:
        layers = [(_copied(layer.weight.T), _copied(layer.bias)) for layer in linear_layers(policy)]
        network = Layers(layers, scaling)
    else:
        network = UserNetwork.of(policy.network, source, head.layout.size, scaling)
    log_std = _copied(policy.log_std) if isinstance(policy, GaussianPolicy) else None
    return Actor(observations, network, head, log_std)


def _copied(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().copy()
