"""State in and out, for an algorithm that keeps all of it in its parts."""

from collections.abc import Mapping
from typing import Any

from safe_po.algos.protocol import State


class Composed:
    def __init__(self, **parts: Any) -> None:
        """Each part's keyword is its key in stored checkpoints, where `aim` is the target's controller."""
        self._parts = parts

    def state_dict(self) -> State:
        return {key: part.state_dict() for key, part in self._parts.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, part in self._parts.items():
            part.load_state_dict(state[key])
