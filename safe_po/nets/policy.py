"""The policy as workers and users run it: NumPy alone, from raw observations to valid actions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from safe_po.errors import InputError
from safe_po.nets.scaling import Scaling
from safe_po.ops import Array


class Policy:
    """A trained policy, with its observation scaling and action bounds."""

    def __init__(self, actor: "Actor") -> None:
        self._actor = actor
        self._rng = np.random.default_rng()

    def act(self, obs: ArrayLike, deterministic: bool = True) -> Array:
        """The action for one raw observation, or a row of actions for each of a batch."""
        actor, array = self._actor, np.asarray(obs, dtype=np.float64)
        shape = actor.observation_shape
        if array.shape != shape and array.shape[1:] != shape:
            raise InputError(
                f"The policy takes an observation of shape {shape}, or a batch of them, not {array.shape}."
            )
        if not np.isfinite(array).all():
            raise InputError("The observation holds NaN or infinity, so no action can be chosen.")
        samples = actor.means(array.reshape(-1, len(actor.scaling.mean)))
        if not deterministic:
            samples += actor.std * self._rng.standard_normal(samples.shape, dtype=np.float32)
        actions = actor.actions(samples)
        return actions[0] if array.shape == shape else actions

    def predict(
        self,
        observation: ArrayLike,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[Array, Any]:
        """`act` under Stable-Baselines3's signature and default: the action, and `state` unchanged."""
        return self.act(observation, deterministic), state


class Actor:
    """A snapshot of a Gaussian tanh MLP. Its samples live in [−1, 1], which maps onto the action bounds."""

    def __init__(
        self,
        layers: Sequence[tuple[Array, Array]],
        log_std: Array,
        scaling: Scaling,
        observation_shape: tuple[int, ...],
        low: Array,
        high: Array,
    ) -> None:
        """`layers` holds each weight, [in, out], with its bias."""
        self.layers, self.log_std, self.scaling = layers, log_std, scaling
        self.observation_shape, self.low, self.high = observation_shape, low, high
        self.std = np.exp(log_std)
        # What follows runs at every step, so scaling is folded into the first layer, in float64.
        weight, bias = layers[0]
        weight = weight / scaling.std[:, None]
        self._first = weight, bias - (scaling.mean[:, None] * weight).sum(axis=0)
        bounded = np.isfinite(low) & np.isfinite(high)
        bottom, top = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._centre, self._half_range = top / 2 + bottom / 2, top / 2 - bottom / 2
        self._needs_mapping = low.dtype != np.float32 or (bottom != -1).any() or (top != 1).any()

    def means(self, obs: Array) -> Array:
        # A stack of one-row products gives a row the same bits whatever shares its batch.
        hidden = (obs[:, None] @ self._first[0] + self._first[1]).astype(np.float32)
        for weight, bias in self.layers[1:]:
            hidden = np.tanh(hidden, out=hidden) @ weight
            hidden += bias
        return hidden[:, 0]

    def actions(self, samples: Array) -> Array:
        actions = samples.reshape(-1, *self.low.shape)
        if self._needs_mapping:
            actions = (self._centre + self._half_range * actions).astype(self.low.dtype)
        return np.minimum(np.maximum(actions, self.low), self.high)

    def arrays(self) -> dict[str, Array]:
        arrays = {
            "log_std": self.log_std,
            "observation.mean": self.scaling.mean.reshape(self.observation_shape),
            "observation.std": self.scaling.std.reshape(self.observation_shape),
            "action.low": self.low,
            "action.high": self.high,
        }
        for index, (weight, bias) in enumerate(self.layers):
            arrays |= {f"layer.{index}.weight": weight, f"layer.{index}.bias": bias}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "Actor":
        depth = sum(name.endswith(".weight") for name in arrays)
        mean, std = arrays["observation.mean"], arrays["observation.std"]
        return cls(
            [(arrays[f"layer.{index}.weight"], arrays[f"layer.{index}.bias"]) for index in range(depth)],
            arrays["log_std"],
            Scaling(mean.ravel(), std.ravel()),
            mean.shape,
            arrays["action.low"],
            arrays["action.high"],
        )
