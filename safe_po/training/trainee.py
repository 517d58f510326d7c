"""The policy being trained: its torch module, and the observation scaling that belongs with it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from safe_po.acting import user_network
from safe_po.acting.actions import Discrete
from safe_po.acting.actor import Actor, Layers
from safe_po.acting.scaling import Scaling
from safe_po.nets.categorical import CategoricalPolicy
from safe_po.nets.first_layer import absorb, ignore_constant_features
from safe_po.nets.gaussian import GaussianPolicy, SquashedGaussianPolicy
from safe_po.nets.mlp import linear_layers, mlp
from safe_po.nets.snapshot import snapshot
from safe_po.nets.vetting import require_trainable
from safe_po.ops.moments import Moments
from safe_po.planning.plan import Plan
from safe_po.settings.common import DEFAULT_LOG_STD

# An own network cannot absorb new statistics, so each merge moves it outside the constrained step.
OWN_NETWORK_FROZEN_FROM = 0.3
# Lowering the noise moves the cost too, so the last updates are left to settle it.
NOISE_LOWERED_BY = 0.9


class Trainee:
    def __init__(
        self, plan: Plan, generator: torch.Generator, device: torch.device, dtype: torch.dtype
    ) -> None:
        start, self._observations = plan.start, plan.problem.facts.observations
        self._head, self._is_own = start.head, start.network is not None
        self._source = user_network.resolve(
            start.network
        )  # once, since its file may be edited during the run
        earlier = start.init._stored_policy.actor.with_network(self._source) if start.init else None
        inputs, outputs = self._observations.size, start.head.layout.size
        self.scaling = start.scaling.fixed or Scaling.identity(inputs)
        self._follows = start.scaling.fixed is None and not (self._is_own and earlier)
        self._is_blank = earlier is None

        network: nn.Module
        if self._is_own:
            require_trainable(self._source, inputs, outputs, plan.run.seed)
            network = user_network.build(self._source, inputs, outputs, plan.run.seed)
        else:
            # With a zero output layer, the first rollout's policy is the same under any observation scaling.
            network = mlp([inputs, *plan.learning.hidden, outputs], generator, output_gain=0.0)
        log_std = plan.learning.log_std
        self.module: GaussianPolicy | CategoricalPolicy
        if isinstance(start.head, Discrete):
            self.module = CategoricalPolicy(network, start.head.layout.counts)
        else:
            kind = SquashedGaussianPolicy if start.head.squashed else GaussianPolicy
            self.module = kind(network, outputs, DEFAULT_LOG_STD if log_std is None else log_std)
        self.module.to(dtype)
        if earlier:
            self._take_over(earlier, keep_noise=log_std is None)
            if start.scaling.fixed and not self._is_own:
                self._absorb(start.scaling.fixed)
        self.module.to(device, dtype)

    def before_update(self, moments: Moments, running: Scaling) -> None:
        """The built-in network takes new statistics now, since that moves none of its actions."""
        if self._follows and not self._is_own:
            if self._is_blank:
                ignore_constant_features(linear_layers(self.module)[0].weight, moments)
                self.scaling, self._is_blank = running, False
            else:
                self._absorb(running)

    def after_update(self, running: Scaling, progress: float) -> None:
        """An own network takes them only now, so that it learnt under the scaling that it acted under."""
        if self._follows and self._is_own:
            self._follows = progress < OWN_NETWORK_FROZEN_FROM  # for good, even if the run is extended
            self.scaling = running if self._follows else self.scaling

    @torch.no_grad()
    def lower_noise(self, final_log_std: float, progress: float, advance: float) -> None:
        """Cover this batch's share of what is left, as `advance` adds to `progress`. Noise never rises."""
        if not isinstance(self.module, GaussianPolicy):
            return
        above = (self.module.log_std.mean() - final_log_std).clamp(min=0)
        self.module.log_std.sub_(above * advance / max(NOISE_LOWERED_BY - progress, advance))

    def actor(self) -> Actor:
        return snapshot(self.module, self._observations, self._head, self.scaling, self._source)

    def state_dict(self) -> dict[str, Any]:
        return {
            "weights": self.module.state_dict(),
            "scaling": vars(self.scaling),
            "follows": self._follows,
            "is_blank": self._is_blank,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.module.load_state_dict(state["weights"])
        self.scaling = Scaling(**state["scaling"])
        self._follows, self._is_blank = state["follows"], state["is_blank"]

    def _absorb(self, scaling: Scaling) -> None:
        first = linear_layers(self.module)[0]
        absorb(first.weight, first.bias, self.scaling, scaling)
        self.scaling = scaling

    @torch.no_grad()
    def _take_over(self, earlier: Actor, keep_noise: bool) -> None:
        self.scaling = earlier.network.scaling
        if isinstance(earlier.network, Layers):
            for layer, (weight, bias) in zip(linear_layers(self.module), earlier.network.layers, strict=True):
                layer.weight.copy_(torch.tensor(weight.T))
                layer.bias.copy_(torch.tensor(bias))
        elif isinstance(earlier.network, user_network.UserNetwork):
            self.module.network = earlier.network.module
        if keep_noise and isinstance(self.module, GaussianPolicy):
            self.module.log_std.copy_(torch.tensor(earlier.log_std))
