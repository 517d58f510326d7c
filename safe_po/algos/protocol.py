"""What the learner asks of an algorithm."""

from collections.abc import Mapping
from typing import Any, Protocol

from safe_po.algos.batch import Batch

State = dict[str, Any]


class Algorithm(Protocol):
    """A user's is built as `Class(policy, settings)`. One that keeps no state needs `update` alone."""

    def update(self, batch: Batch) -> dict[str, float]:
        """Change the policy in place, and return diagnostics under the same keys each time."""

    def state_dict(self) -> State:
        """All that it keeps between updates: tensors, arrays, numbers and text, in dicts and lists."""

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up what `state_dict` gave."""


class Composed:
    """An algorithm that keeps all its state in its parts. Each keyword is a key in stored checkpoints."""

    def __init__(self, **parts: Any) -> None:
        self._parts = parts

    def state_dict(self) -> State:
        return {key: part.state_dict() for key, part in self._parts.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for key, part in self._parts.items():
            part.load_state_dict(state[key])
