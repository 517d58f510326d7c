"""An episode that a user plays, handed over a step at a time. A call that is refused changes nothing."""

import math
import warnings
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from safe_po.environments.action_filter import with_interventions
from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.faults import ENDLESS
from safe_po.environments.metrics import MetricMeter
from safe_po.environments.problem import Problem
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Discrete
from safe_po.policies.masks import MASK_KEY, masks_in, observes_mask, read_mask, require_some_allowed
from safe_po.policies.user_actions import UserActions
from safe_po.rollout.observation_state import ObservationState
from safe_po.rollout.rollout import Rollout
from safe_po.settings.constraints import SHIELD_KEY
from safe_po.system.errors import InputError, SafePOWarning, suggest
from safe_po_envs.batch import Outcome
from safe_po_envs.step import as_number, describe

_ONLY = np.zeros(1, int)  # its one environment


class ExternalCollector:
    def __init__(self, problem: Problem, horizon: int | None) -> None:
        self._problem, costs = problem, problem.costs
        self._layout, self._horizon = problem.facts.observations, horizon or ENDLESS
        self._keys: list[Any] = [
            key for key in dict.fromkeys(map(info_key, costs)) if key not in (None, SHIELD_KEY)
        ]
        shield, head = problem.env.shield, problem.facts.head
        self._shield = None if shield is None else UserActions("shield", shield, self._layout, head)
        self._meter = CostMeter(costs, self._layout, lambda index: (None, None, None), [0], False)
        self._metrics = MetricMeter(problem.metrics, [0])
        self._observed: ObservationState | None = None  # of the open episode
        self._open: tuple[Array, ...] | None = None
        self._steps: list[tuple[Array, ...]] = []
        self._terminated = False
        self._takes_masks = problem.env.obeys_masks and isinstance(head, Discrete)
        self._mask_in_info: Any = None  # of the last step, for the next
        self.has_seen_masks = problem.facts.has_masks

    @property
    def is_in_episode(self) -> bool:
        return self._observed is not None

    def _encode(self, obs: Any) -> Array:
        try:
            flat = self._layout.encode(obs)
        except InputError as error:
            raise InputError(f"{error} The agent takes {self._layout}.") from None
        if not np.isfinite(flat).all():
            raise InputError("The observation holds NaN or infinity. Give finite numbers.")
        return flat

    def open_step(
        self, obs: Any, actor: Actor, rng: np.random.Generator | None, is_learnt_from: bool, mask: Any
    ) -> Any:
        """The action. With no `rng`, it is the deterministic one."""
        flat, problem = self._encode(obs)[None], self._problem
        if self._open:
            raise InputError("The last action has no outcome yet. Call observe first, or end_episode.")
        shown, names = problem.critic_info if is_learnt_from else {}, [cost.name for cost in problem.costs]
        observed = self._observed = self._observed or ObservationState(actor, names, shown, [0])
        where = f"at step {len(self._steps)}"
        masks = self._masks(mask, flat, where)
        noise = actor.noise(rng, 1) if rng else None
        inputs, samples, state = actor.step(flat, observed.states, observed.costs, noise, [0], 1, masks)
        proposed = actor.head.actions(samples)
        actions = self._shield(flat, masks, lambda row: where, proposed) if self._shield else proposed
        self._open = (
            inputs,
            samples,
            proposed,
            actions,
            state,
            np.zeros((1, 0), bool) if masks is None else masks,
        )
        return actions.copy()[0]

    def _masks(self, given: Any, obs: Array, where: str) -> Array | None:
        """The mask that is given, or else the last info's or the observation's. With none, all is allowed."""
        head = self._problem.facts.head
        if not self._takes_masks:
            if given is not None:
                raise InputError(
                    "This Agent takes no mask. That needs discrete actions, and action_masks on."
                )
            return None
        given = self._mask_in_info if given is None else given
        if given is None and observes_mask(self._layout, head):
            given = masks_in(obs, self._layout)[0]
        if given is None and self.has_seen_masks:
            message = f"This Agent takes a mask at each act, and has none {where}. Give it as act(obs, mask)."
            if self._steps or self._problem.facts.has_masks:
                raise InputError(message)
            warnings.warn(f"{message} A reset's info never reaches the agent.", SafePOWarning, stacklevel=4)
        if given is None:
            return np.ones((1, head.layout.size), bool)
        masks = read_mask(given, head, source := f"The mask, {where},")[None]
        require_some_allowed(masks, head, lambda row: source)
        self.has_seen_masks = True
        return masks

    def close_step(
        self, next_obs: Any, reward: Any, terminated: Any, truncated: Any, info: Any, cost: Any
    ) -> tuple[Array, ...]:
        """It returns the step's observation, sample, signals, mask and applied action, each as a row."""
        if not (self._open and (observed := self._observed)):
            raise InputError("There is no action to observe. Call act first.")
        (inputs, samples, proposed, actions, state, masks), t = self._open, len(self._steps)
        reached, number, info = self._encode(next_obs), as_number(reward), self._with_costs(info, cost)
        if not math.isfinite(number):
            raise InputError(f"The reward is {describe(reward)}. Give one finite number.")
        if not all(as_number(flag) in (0, 1) for flag in (terminated, truncated)):
            raise InputError(
                f"terminated and truncated must be True or False, not {(terminated, truncated)!r:.80}. "
                "A cost is given as cost=…"
            )
        if t + 1 >= self._horizon and not (terminated or truncated):
            raise InputError(
                f"An episode may last {self._horizon:,} steps. Pass truncated=True now, or give the agent "
                "a larger max_episode_steps."
            )
        fell, cut, diverged = np.array([[bool(terminated)], [bool(truncated)], [False]])
        outcome = Outcome(reached[None], np.array([number]), fell, cut, diverged, {}, lambda: [info])
        outcome = with_interventions(outcome, proposed, actions) if self._shield else outcome
        observed.require_info(_ONLY, times := np.array([t]), outcome)
        with self._meter.undone_on_error():
            costs = self._meter.measure(_ONLY, times, inputs[:, : len(reached)], actions, outcome, cut)
            self._metrics.measure(_ONLY, times, outcome)
        signals = np.column_stack((outcome.reward, costs))
        applied = actions.reshape(1, -1)[:, : None if self._shield else 0]
        self._steps.append((observed.rows(inputs, _ONLY, times, outcome), samples, signals, masks, applied))
        observed.advance(_ONLY, outcome.obs, signals)
        self._open, self._terminated, observed.states = None, bool(terminated), state
        self._mask_in_info = deepcopy(info.get(MASK_KEY)) if self._takes_masks else None
        return self._steps[-1]

    def take_episode(self) -> Rollout | None:
        """The steps observed since the last call, if there are any."""
        steps, observed = self._steps, self._observed
        self._steps, self._open, self._observed, self._mask_in_info = [], None, None, None
        if not (steps and observed):
            return None
        obs, samples, signals, masks, applied = map(np.concatenate, zip(*steps, strict=True))
        return Rollout(
            obs=obs,
            samples=samples,
            signals=signals,
            masks=masks,
            applied=applied,
            lengths=np.array([len(steps)]),
            terminated=np.array([self._terminated]),
            final_obs=observed.now(_ONLY),
            metrics=self._metrics.finish(_ONLY),
            diverged_lengths=np.zeros(0, int),
        )

    def _with_costs(self, info: Any, cost: Any) -> dict[str, Any]:
        if not isinstance(info, Mapping | None):
            raise InputError(f"info must be a dict, not {info!r:.80}. A cost is given as cost=…")
        if not isinstance(cost, Mapping | None):
            if len(self._keys) != 1:
                names = ", ".join(self._keys) or "none"
                raise InputError(f"You gave one number, but these costs are expected: {names}. Give a dict.")
            cost = {self._keys[0]: cost}
        for key in (cost or {}).keys() - self._keys:
            hint = suggest(str(key), self._keys) or " Give the agent a Constraint of that name."
            raise InputError(f"There is no constraint {key!r}.{hint}")
        merged = {**(info or {}), **(cost or {})}
        for key in self._keys - merged.keys():
            raise InputError(f"The cost {key!r} is missing. Give it at every step, in cost=… or in info.")
        return merged
