"""A user's network before its code has been given again."""

from dataclasses import dataclass
from typing import Any

from safe_po.ops import Array
from safe_po.policies.scaling import Scaling
from safe_po.system.errors import InputError


@dataclass
class StoredWeights:
    """A user's network as a run holds it: weights, but no code."""

    weights: dict[str, Array]
    scaling: Scaling

    def __call__(self, obs: Array, places: Any, count: int) -> Array:
        raise network_needed()

    def arrays(self) -> dict[str, Array]:
        return self.weights


def network_needed() -> InputError:
    return InputError(
        "This policy has a network of your own, and a run stores its weights but never its code. "
        "Pass it again: network=… in Python, or --network file.py:make_network."
    )
