"""A user's controller, which may keep state, as something that plays many episodes at once."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Head, Unchanged
from safe_po.policies.layout import Layout
from safe_po.policies.masks import Where
from safe_po.policies.scaling import Scaling
from safe_po.policies.user_actions import UserActions
from safe_po.settings.functions import name_of
from safe_po.system import references
from safe_po.system.errors import InputError, user_code_error


class Controllers:
    """One for each open episode: a new instance of a class, a copy of an instance, or the function itself."""

    def __init__(self, source: Any, observations: Layout, head: Head) -> None:
        self._source = references.load(source) if isinstance(source, str) else source
        self._spaces, self._open = (observations, head), dict[int, UserActions]()

    def __call__(
        self, obs: Array, masks: Array | None, where: Where, keys: Sequence[int], are_first: Array
    ) -> Array:
        """An action for each row. Its key tells its episode from the others that are open."""
        actions = []
        for row, key in enumerate(keys):
            known = self._open.pop(key, None)
            self._open[key] = act = self._new() if are_first[row] or known is None else known
            mask = None if masks is None else masks[[row]]
            actions.append(act(obs[[row]], mask, lambda _, row=row: where(row)))  # type: ignore[misc]
        return np.concatenate(actions)

    def keep_only(self, latest: int) -> None:
        """Forget all but the episodes that acted last."""
        for key in list(self._open)[:-latest]:
            del self._open[key]

    def _new(self) -> UserActions:
        source = self._source
        try:
            # A method's copy has its own self.
            is_plain = inspect.isroutine(source) and not inspect.ismethod(source)
            made = source() if isinstance(source, type) else source if is_plain else deepcopy(source)
            # A partial of a class is a class with some arguments given.
            made = made() if isinstance(getattr(made, "func", None), type) else made
        except (Exception, SystemExit) as error:
            remedy = "Each episode gets a new one, so give a class that takes no arguments"
            raise user_code_error(f"Making the controller {name_of(source)}", error, remedy) from error
        return UserActions("controller", made, *self._spaces)


@dataclass
class NoNetwork:
    """What a controller's run holds in the place of weights."""

    scaling: Scaling

    def __call__(self, obs: Array, places: Any, count: int) -> Array:
        raise InputError("This run is a controller's, and holds no policy. Call the controller itself.")

    def arrays(self) -> dict[str, Array]:
        return {}


@dataclass(frozen=True)
class StoredController(Actor):
    """A controller's run before its code has been given again."""

    def with_network(self, source: Any) -> Actor:
        if source is None:
            return self
        head: Any = Unchanged(self.head.layout, self.head.dimensions)
        return _ControllerActor(self.observations, self.network, head, None, source=source, spaces=self.head)


@dataclass(frozen=True)
class _ControllerActor(Actor):
    """An episode's state is its key, or zero at its start, and then its step."""

    source: Any = field(default=None, kw_only=True)
    spaces: Head = field(kw_only=True)

    def blank_state(self, count: int) -> Array:
        return np.zeros((count, 2))

    def step(
        self,
        obs: Array,
        state: Array,
        costs: Array,
        noise: Array | None,
        places: Any,
        count: int,
        masks: Array | None = None,
    ) -> tuple[Array, Array, Array]:
        (controllers, numbers), t = self._playing, state[:, 1].astype(int)
        keys = [int(key) or next(numbers) for key in state[:, 0]]
        actions = controllers(obs, masks, lambda row: f"at step {t[row]}", keys, t == 0)
        controllers.keep_only(2 * count)
        return obs, actions, np.column_stack((keys, t + 1))

    def __getstate__(self) -> dict[str, Any]:
        return vars(replace(self))

    @cached_property
    def _playing(self) -> tuple[Controllers, Any]:
        return Controllers(self.source, self.observations, self.spaces), count(1)
