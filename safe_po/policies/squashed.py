"""The Gaussian policy whose actions are brought within their bounds by tanh."""

import math

from torch import Tensor, nn

from safe_po.policies.gaussian import Gaussian, GaussianPolicy

_BELOW_ONE = 1 - 2**-24


class SquashedGaussian(Gaussian):
    """The action is tanh of the sample. The inherited methods are of the sample.

    Learning needs no others, since tanh changes neither a probability ratio nor a KL.
    """

    def rsample_action(self) -> tuple[Tensor, Tensor]:
        """A reparameterised action in [−1, 1], and its log-density, exact even where tanh saturates."""
        samples = self.rsample()
        return samples.tanh(), self._squashed_log_prob(samples)

    def action_log_prob(self, actions: Tensor) -> Tensor:
        """The log-density of given actions. ±1, whose sample is infinite, counts as the nearest float32."""
        density = self._squashed_log_prob(actions.clamp(-_BELOW_ONE, _BELOW_ONE).atanh())
        return density.masked_fill((actions.abs() > 1).any(-1), -math.inf)

    def _squashed_log_prob(self, samples: Tensor) -> Tensor:
        log_slope = 2 * (math.log(2) - samples - nn.functional.softplus(-2 * samples))  # log(1 − tanh²)
        return self.log_prob(samples) - log_slope.sum(-1)


class SquashedGaussianPolicy(GaussianPolicy):
    """A Gaussian policy whose actions are its samples' tanh."""

    def forward(self, obs: Tensor) -> SquashedGaussian:
        return SquashedGaussian(self.network(obs), self.log_std)
