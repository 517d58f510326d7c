"""What the learner asks of an algorithm."""

from typing import Protocol

from safe_po.rollout.batch import Batch


class Algorithm(Protocol):
    def update(self, batch: Batch) -> dict[str, float]:
        """Change the policy in place, and return diagnostics under the same keys each time."""
