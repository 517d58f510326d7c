"""How far a run has got, and the schedules that follow from that."""

import math
from typing import Any, NamedTuple

_HORIZON_GROWTH, _HORIZON_GROWN_BY = 10.0, 0.6
_SPANS = 120  # γ is capped so that a batch holds at least this many effective horizons
_TRACES, _SHORTEST_TRACE, _TRACE_SHORTENED_BY = 60, 4, 0.7


class Clock(NamedTuple):
    """The moment of one update. Each figure is a share of the run's steps."""

    progress: float = 0.0  # what was done before this batch
    advance: float = 0.0  # this batch
    furthest: float = 0.0  # the most that `progress` has been, since it falls back when a run is extended

    def ramp(self, start: float, end: float) -> float:
        """0 until `start`, 1 from `end`, and a straight line between them."""
        return _ramp(self.progress, start, end)

    def ramp_once(self, start: float, end: float) -> float:
        """The same for a phase that an extended run must not go through again."""
        return _ramp(self.furthest, start, end)

    def discount(self, first: float, length: float, batch_size: int) -> float:
        """GAE's γ, which rises from `first`: a short horizon is easier to learn, and a long one is truer."""
        wanted = (1 - first) / _HORIZON_GROWTH ** self.ramp(0, _HORIZON_GROWN_BY)
        return max(1 - max(wanted, _SPANS / batch_size - 1 / length), first)

    def trace_decay(self, first: float, length: float) -> float:
        """GAE's λ, which falls from `first`, because a fitted critic is less noisy than the later steps."""
        start, share = 1 - first, self.ramp(0, _TRACE_SHORTENED_BY)
        end = max(min(_TRACES / length, 1 / _SHORTEST_TRACE), start)
        return float(1 - start ** (1 - share) * end**share)


def along_cosine(first: float, last: float, progress: float) -> float:
    return first - (first - last) * math.sin(math.pi / 2 * progress) ** 2


def decay(self: Any, progress: float) -> float:
    """The factor on δ and on Adam's step size. Settings that have a `decay_to` use this as a method."""
    return along_cosine(1.0, self.decay_to, progress)


def _ramp(progress: float, start: float, end: float) -> float:
    return min(max((progress - start) / (end - start), 0.0), 1.0)
