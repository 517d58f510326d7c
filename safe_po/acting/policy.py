"""The policy as users hold it: raw observations in, valid actions out."""

from typing import Any

import numpy as np

from safe_po.acting.actor import Actor
from safe_po.acting.density import action_log_prob
from safe_po.acting.layout import Shape
from safe_po.acting.stored_weights import StoredWeights, network_needed
from safe_po.ops import Array
from safe_po.system.errors import InputError


class Policy:
    """A trained policy, with its observation scaling and action bounds.

    Each method takes one observation or a batch, as arrays, lists or tensors, and gives NumPy values.
    """

    def __init__(self, actor: Actor) -> None:
        if isinstance(actor.network, StoredWeights):
            raise network_needed()
        self._actor = actor
        self._rng = np.random.default_rng()

    def act(self, obs: Any, deterministic: bool = True) -> Any:
        """The action for one raw observation, or a row of actions for each of a batch."""
        head, (outputs, batch) = self._actor.head, self._outputs(obs)
        if not deterministic:
            outputs += self._actor.noise(self._rng, len(outputs))
        actions = head.actions(head.samples(outputs))
        return actions if batch else actions[0]

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Any, Any]:
        """`act` under Stable-Baselines3's signature and default: the action, and `state` unchanged."""
        return self.act(observation, deterministic), state

    def log_prob(self, obs: Any, action: Any) -> Any:
        """The log-density of `action` in the environment's units, or a discrete action's log-probability.

        For the plain Gaussian, it is the density before clipping.
        """
        outputs, batch = self._outputs(obs)
        return action_log_prob(self._actor, outputs, action, batch).reshape(batch)[()]

    def _outputs(self, obs: Any) -> tuple[Array, Shape]:
        layout = self._actor.observations
        try:
            batch = layout.batch_shape(obs)
            flat = layout.encode(obs, batch)
        except InputError as error:
            raise InputError(f"{error} The policy takes {layout}, or a batch of such.") from None
        if not np.isfinite(flat).all():
            raise InputError("The observation holds NaN or infinity, so no action can be chosen.")
        return self._actor.outputs(flat.reshape(-1, layout.size)), batch
