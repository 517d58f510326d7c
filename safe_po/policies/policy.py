"""The policy as users hold it: raw observations in, valid actions out."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Discrete
from safe_po.policies.layout import Shape, as_array
from safe_po.policies.masks import masks_in, observes_mask, read_mask, require_some_allowed
from safe_po.policies.stored_weights import StoredWeights, network_needed
from safe_po.policies.user_actions import UserActions
from safe_po.settings.functions import choose_shield, shield_needed
from safe_po.system.errors import InputError, SafePOWarning

Costs = Mapping[str, Any] | None


class Policy:
    """A trained policy, with its observation scaling and action bounds.

    Each method takes one observation or a batch, as arrays, lists or tensors, and gives NumPy values.
    """

    def __init__(self, actor: Actor, shield: Any = None) -> None:
        if isinstance(actor.network, StoredWeights):
            raise network_needed()
        if actor.shielded and shield is None:
            raise shield_needed()
        shield = choose_shield(shield)
        self._shield = (
            None if shield is None else UserActions("shield", shield, actor.observations, actor.head)
        )
        self._actor = actor
        self._rng = np.random.default_rng()

    def act(self, obs: Any, deterministic: bool = True, mask: Any = None) -> Any:
        """The action for one raw observation, or a row of actions for each of a batch. It keeps nothing.

        `mask` has a flag for each option of a discrete action, which is false where that is forbidden.
        """
        self._require_no_state("act")
        if (repeat := self._actor.memory.action_repeat) > 1:
            warnings.warn(
                f"This policy was trained and judged with each action held for {repeat} steps, and `act` "
                "decides afresh at each call. Hold its actions yourself, or play with policy.episode().",
                SafePOWarning,
                stacklevel=2,
            )
        return self._step(obs, None, None, deterministic, None, mask)[0]

    def episode(self) -> "Episode":
        """Start an episode. This serves any policy, and one with state needs it."""
        return Episode(self)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        *,
        costs: Costs = None,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Under Stable-Baselines3's signature and default: the action, and the state to pass next time.

        A policy that keeps nothing returns `state` unchanged. `costs` is as for `Episode.act`.
        """
        if not self._actor.memory.is_needed:
            return self.act(observation, deterministic, action_masks), state
        action, after = self._step(observation, state, episode_start, deterministic, costs, action_masks)
        return action, (after,)

    def log_prob(self, obs: Any, action: Any, mask: Any = None) -> Any:
        """The log-density of `action` in the environment's units, or a discrete action's log-probability.

        For the plain Gaussian, it is the density before clipping. It takes no shield into account.
        """
        self._require_no_state("log_prob")
        flat, batch = self._encode(obs)
        outputs, masks = self._actor.outputs(flat), self._masks(mask, flat, batch)
        outputs = outputs if masks is None else np.where(masks, outputs, -np.inf)
        return action_log_prob(self._actor, outputs, action, batch).reshape(batch)[()]

    def _require_no_state(self, method: str) -> None:
        if (memory := self._actor.memory).adds_inputs:
            raise InputError(
                f"This policy was trained with {memory}, and `{method}` keeps nothing between calls. Start "
                "each episode with player = policy.episode(), and then call player.act(obs)."
            )

    def _step(
        self, obs: Any, state: Any, starts: Any, deterministic: bool, costs: Costs, mask: Any
    ) -> tuple[Any, Array]:
        actor, (flat, batch) = self._actor, self._encode(obs)
        before = self._state(state, starts, len(flat))
        spent = self._costs(costs, len(flat)) if before[:, 0].any() else actor.no_costs(len(flat))
        noise = None if deterministic else actor.noise(self._rng, len(flat))
        masks = self._masks(mask, flat, batch)
        _, samples, after = actor.step(flat, before, spent, noise, range(len(flat)), len(flat), masks)
        actions = actor.head.actions(samples)
        if self._shield:
            actions = self._shield(flat, masks, "for observation {}".format, actions)
        return actions if batch else actions[0], after

    def _masks(self, given: Any, flat: Array, batch: Shape) -> Array | None:
        actor = self._actor
        if given is None and actor.masked and observes_mask(actor.observations, actor.head):
            given = masks_in(flat, actor.observations)[slice(None) if batch else 0]
        if given is None and actor.masked:
            raise InputError(
                "This policy was trained with action masks, and may choose a forbidden action without one. "
                "Pass mask=…, or action_masks=… to predict. A mask that is all true allows every action."
            )
        if given is None:
            return None
        if self._actor.memory.action_repeat > 1:
            raise InputError(
                "This policy holds its actions, so it cannot obey a mask. Train it without --action-repeat."
            )
        if batch and not (hasattr(given, "__len__") and len(given) == batch[0]):
            raise InputError(
                f"The mask is {given!r:.80}. Give a row for each of the {batch[0]} observations."
            )
        masks = np.array(
            [read_mask(row, self._actor.head, "The mask") for row in (given if batch else [given])]
        )
        require_some_allowed(masks, self._actor.head, "The mask of observation {}".format)
        return masks

    def _encode(self, obs: Any) -> tuple[Array, Shape]:
        layout = self._actor.observations
        try:
            batch = layout.batch_shape(obs)
            flat = layout.encode(obs, batch)
        except InputError as error:
            raise InputError(f"{error} The policy takes {layout}, or a batch of such.") from None
        if not np.isfinite(flat).all():
            raise InputError("The observation holds NaN or infinity, so no action can be chosen.")
        return flat.reshape(-1, layout.size), batch

    def _state(self, given: Any, starts: Any, count: int) -> Array:
        blank = self._actor.blank_state(count)
        if given is None:
            return blank
        if (state := as_array(given, "input as the state")).shape not in (blank.shape, (1, *blank.shape)):
            raise InputError(
                f"The state has shape {state.shape[-2:]}, and {count} observations need {blank.shape}. "
                "Pass on what the last call returned, with as many observations, or start new episodes."
            )
        if not np.isfinite(state).all():
            raise InputError("The state holds NaN or infinity. Pass on what the last call returned.")
        if (starts := as_array(False if starts is None else starts, "episode_start")).size not in (1, count):
            raise InputError(
                f"episode_start has {starts.size} flags. Give one for each observation: {count}."
            )
        return np.where(starts.reshape(-1, 1), blank, state.reshape(blank.shape))

    def _costs(self, given: Costs, count: int) -> Array:
        costs = self._actor.no_costs(count)
        for column, name in enumerate(names := self._actor.memory.cost_names):
            if not isinstance(given, Mapping) or name not in given:
                raise InputError(
                    f"This policy observes what it has spent, and the last step's {name!r} is missing. After "
                    f"an episode's first step, pass costs={{{', '.join(f'{each!r}: …' for each in names)}}}."
                )
            values = as_array(given[name], f"input as costs[{name!r}]")
            if values.size != count or not np.isfinite(values).all():
                raise InputError(
                    f"costs[{name!r}] is {values!s:.80}. Give a finite number for each observation."
                )
            costs[:, column] = values.ravel()
        return costs


class Episode:
    """One episode of a policy, or a batch that begin together. `Policy.episode` makes it."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._state: Array | None = None

    def act(self, obs: Any, deterministic: bool = True, costs: Costs = None, mask: Any = None) -> Any:
        """The action for this step. Call it at every step, also while it holds an action.

        `costs` maps each name to the last step's cost. Only a policy that observes what it has spent needs
        them, and not at the first step. Other keys are ignored, so the last `info` may serve.
        """
        action, after = self._policy._step(obs, self._state, None, deterministic, costs, mask)
        self._state = after if self._policy._actor.memory.is_needed else None
        return action


def action_log_prob(actor: Actor, outputs: Array, action: Any, batch: Shape) -> Array:
    head, outputs = actor.head, outputs.astype(np.float64)
    if isinstance(head, Discrete):
        indices = head.layout.indices(action, batch, "action").reshape(-1, head.dimensions)
        rows, pairs = np.arange(len(outputs)), zip(head.layout.spans, indices.T, strict=True)
        return np.sum(
            [scipy.special.log_softmax(outputs[:, span], 1)[rows, taken] for span, taken in pairs], 0
        )
    if not head.half_range.all():
        raise InputError("An action's two bounds are equal, so actions have no density.")
    assert actor.log_std is not None
    actions = head.layout.encode(action, batch, "action").reshape(-1, head.dimensions)
    slopes, std = head.half_range.ravel().astype(np.float64), np.exp(actor.log_std.astype(np.float64))
    samples = head.samples_of(actions.reshape(-1, *head.low.shape))
    outside: Any = False
    if head.squashed:
        outside = ((actions < head.low.ravel()) | (actions > head.high.ravel())).any(axis=1)
        slopes = slopes / np.square(np.cosh(samples))
    density = -0.5 * np.square((samples - outputs) / std) - np.log(np.sqrt(2 * np.pi) * std * slopes)
    return np.where(outside, -np.inf, density.sum(axis=1))
