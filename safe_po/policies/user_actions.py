"""A user's function that gives an action: a shield or a controller. No action of theirs goes unchecked."""

from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.policies.heads import Continuous, Discrete, Head
from safe_po.policies.layout import Layout, as_array
from safe_po.policies.masks import Where, are_allowed
from safe_po.settings.functions import name_of
from safe_po.system import references
from safe_po.system.errors import InputError, user_code_error

_ROUNDING = 1e-6  # an action this far past its bound is taken to lie on it
_SIGNATURES = {"shield": "(obs, action)", "controller": "(obs)"}


class UserActions:
    def __init__(self, role: str, function: Any, observations: Layout, head: Head) -> None:
        self._function = references.load(function) if isinstance(function, str) else function
        self._title, self._remedy = (
            f"The {role} {name_of(function)}",
            f"It is called with {_SIGNATURES[role]}",
        )
        self._observations, self._head = observations, head

    def __call__(self, obs: Array, masks: Array | None, where: Where, *proposed: Array) -> Array:
        """An action for each row of flat `obs`. The function gets copies, which it may write to."""
        head = self._head
        actions = np.empty((len(obs), *head.layout.shape), head.layout.dtype)
        for row, given in enumerate(
            zip(self._observations.decode(obs), *map(np.copy, proposed), strict=True)
        ):
            try:
                action = self._function(*given)
            except (Exception, SystemExit) as error:
                raise user_code_error(f"{self._title}, {where(row)},", error, self._remedy) from error
            if fault := self._fault(action, None if masks is None else masks[[row]]):
                raise InputError(
                    f"{self._title}, {where(row)}, gave {action!r:.80}, which {fault}. Make it give {head}."
                )
            actions[row] = as_array(action, "action").reshape(head.layout.shape)
        return actions.clip(head.low, head.high) if isinstance(head, Continuous) else actions

    def _fault(self, action: Any, mask: Array | None) -> str:
        head, shape = self._head, self._head.layout.shape
        try:
            values = as_array(action, "action")
        except InputError:
            return "is no action"
        if values.shape != shape and (values.shape, shape) != ((), (1,)):
            return f"has shape {values.shape} and not {shape}"
        if not np.isfinite(values).all():
            return "holds NaN or infinity"
        if isinstance(head, Continuous):
            slack = _ROUNDING * np.maximum(np.abs(values), head.half_range)
            return (
                ""
                if ((head.low - slack <= values) & (values <= head.high + slack)).all()
                else "is out of bounds"
            )
        assert isinstance(head, Discrete)
        try:
            indices = head.layout.indices(values.reshape(shape), (), "action")
        except InputError:
            return "is out of bounds"
        return "" if mask is None or are_allowed(indices[None], mask, head)[0] else "the mask forbids"
