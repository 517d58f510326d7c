"""What stands between a policy and its environments: their action masks, and the user's shield."""

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np

from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.spaces import action_head, observation_layout
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.policies.heads import Discrete
from safe_po.policies.masks import MASK_KEY, Where, masks_in, observes_mask, read_mask, require_some_allowed
from safe_po.policies.user_actions import UserActions
from safe_po.settings.constraints import SHIELD_KEY
from safe_po.system import references
from safe_po.system.errors import InputError
from safe_po_envs.batch import Envs, Outcome


class ActionFilter:
    """Every action passes it, those of trials and of a simulator's idle environments too."""

    def __init__(self, envs: Envs, numbers: Sequence[int], spec: EnvSpec, has_masks: bool = True) -> None:
        """Unless it is known that they have no masks, they are looked for."""
        self._envs, self._numbers, self._head = envs, numbers, action_head(envs.action_space)
        layout = self._layout = observation_layout(envs.observation_space)
        self.shield = references.load(spec.shield) if isinstance(spec.shield, str) else spec.shield
        self._shield = None if spec.shield is None else UserActions("shield", spec.shield, layout, self._head)
        self._may_have_masks = spec.obeys_masks and isinstance(self._head, Discrete) and not spec.task_name
        self._obeys_masks = self._may_have_masks and has_masks
        self.has_seen_masks = False
        if isinstance(envs, SimulatorEnvs):
            envs.idle = self.idle if self._shield or self._obeys_masks else None

    def where(self, indices: Array, t: Array) -> Where:
        return lambda row: f"at step {t[row]} of environment {self._numbers[indices[row]]}"

    def masks(self, indices: Array, obs: Array, where: Where) -> Array | None:
        """For those environments' next steps."""
        if not self._may_have_masks:
            return None
        source, given = self._given(indices, obs)
        if not self._obeys_masks:
            for row in (row for row, mask in enumerate(given) if mask is not None):
                raise InputError(
                    f"The environment's {source} appears {where(row)}, but was missing at first. Give it at "
                    "every reset and step, or ignore it with --no-action-masks."
                )
            return None
        for row in (row for row, mask in enumerate(given) if mask is None):
            raise InputError(
                f"The environment's {source} is missing {where(row)}. Give it at every reset and step."
            )
        masks = self._read(source, given, where)
        require_some_allowed(masks, self._head, lambda row: f"The environment's {source}, {where(row)},")
        return masks

    def step(
        self, indices: Array, obs: Array, proposed: Array, masks: Array | None, where: Where
    ) -> tuple[Array, Outcome]:
        """The actions that were applied, and what they led to."""
        if not self._shield:
            return proposed, self._envs.step(indices, proposed)
        applied = self._shield(obs, masks, where, proposed)
        return applied, with_interventions(self._envs.step(indices, applied), proposed, applied)

    def idle(self, indices: Array, obs: Array) -> Array:
        """Neutral actions, for steps that nothing is learnt from."""
        masks, when = None, "in a step outside any episode"
        source, given = self._given(indices, obs) if self._obeys_masks and len(indices) else ("", [])
        if any(mask is not None for mask in given):
            allowed = [np.ones(self._head.layout.size) if mask is None else mask for mask in given]
            masks, self.has_seen_masks = self._read(source, allowed, lambda row: when), True
            masks[~masks.any(axis=1)] = True  # its episode is over
        actions = self.neutral(len(indices), masks)
        return self._shield(obs, masks, lambda row: when, actions) if self._shield else actions

    def neutral(self, count: int, masks: Array | None, rng: np.random.Generator | None = None) -> Array:
        """Allowed actions that do little. With `rng` they are random, and the same in every environment."""
        outputs = np.zeros((count, self._head.layout.size), np.float32)
        outputs += rng.uniform(-0.49, 0.49, outputs.shape[1]) if rng else 0  # a mask's 1 outweighs that
        return self._head.actions(self._head.samples(outputs if masks is None else outputs + masks))

    def _given(self, indices: Array, obs: Array) -> tuple[str, Sequence[Any]]:
        source, given = self._envs.action_masks(indices)
        if observes_mask(self._layout, self._head) and all(mask is None for mask in given):
            return f"obs[{MASK_KEY!r}]", masks_in(obs, self._layout)
        return source, given

    def _read(self, source: str, given: Sequence[Any], where: Where) -> Array:
        titles = (f"The environment's {source}, {where(row)}," for row in range(len(given)))
        return np.array(
            [read_mask(mask, self._head, title) for mask, title in zip(given, titles, strict=True)]
        )


def with_interventions(outcome: Outcome, proposed: Array, applied: Array) -> Outcome:
    changed = 1.0 * (applied != proposed).any(axis=tuple(range(1, applied.ndim)))
    columns: Any = outcome.columns
    return outcome._replace(
        columns=ChainMap({SHIELD_KEY: changed}, columns) if columns else {},
        infos=lambda: [
            info | {SHIELD_KEY: each} for info, each in zip(outcome.infos(), changed.tolist(), strict=True)
        ],
    )
