"""Exporting as C: the files, and their check against the policy."""

from pathlib import Path
from typing import Any

import numpy as np

from safe_po.api.c_player import compiled_actor
from safe_po.api.c_source import CSource
from safe_po.api.file_player import Situations, made_up
from safe_po.ops import Array
from safe_po.policies.actor import Actor
from safe_po.policies.heads import Continuous
from safe_po.system.errors import SafePOError

_MOST_OF_RANGE = 1e-5
_MOST_CHOICES = 0.005  # rounding can turn a near tie


class CExport:
    def __init__(self, actor: Actor, path: Path, dtype: str) -> None:
        self._source, self._policy, self._path = CSource(actor, path.stem, dtype), actor, path
        self.paths = [path, path.with_suffix(".h"), path.with_name(f"{path.stem}_test.c")]
        self.player = compiled_actor(self._source)
        self.footprint = self._source.footprint

    def gap(self, played: Situations | None) -> float | None:
        """Over whole episodes, in which the file keeps its own state. None if it could not be compiled."""
        given = self._as_given(played)
        if self.player is None:
            return None
        expected, actions = (given.actions_of(each) for each in (self._policy, self.player))
        gaps = np.abs(actions - expected).reshape(len(actions), -1)
        is_choice = not isinstance(self._policy.head, Continuous)
        gap = float((gaps > 0).mean() if is_choice else gaps.max())
        if gap > _MOST_CHOICES if is_choice else not (gaps <= self._tolerance(expected)).all():
            raise SafePOError(
                f"The file's actions are {gap:.2g} from the policy's, so it was not written. Try --float64."
            )
        return gap

    def contents(self, about: dict[str, Any], played: Situations | None) -> list[bytes]:
        given, source = self._as_given(played), self._source
        actions = given.actions_of(self._policy)
        test = source.test(given, actions, given.t == 0, self._tolerance(actions))
        return [text.encode("ascii") for text in (source.source(), source.header(about), test)]

    def _as_given(self, played: Situations | None) -> Situations:
        """Without an environment, observations are made up, and rounded as the function takes them."""
        given = made_up(self._policy) if played is None else played
        masks = (
            np.ones((len(given.obs), self._policy.head.layout.size), bool) if self._policy.masked else None
        )
        rounded = given.obs if played else given.obs.astype(self._source.dtype).astype(float)
        return given._replace(obs=rounded, masks=masks if given.masks is None else given.masks)

    def _tolerance(self, actions: Array) -> Array:
        """Of each action. Where it has no bounds, the actions that were taken stand for its range."""
        if not isinstance(head := self._policy.head, Continuous):
            return np.zeros(head.dimensions)
        largest = np.abs(actions.reshape(len(actions), -1)).max(axis=0)
        ranges = np.where(head.bounded.ravel(), 2 * head.half_range.ravel(), np.maximum(2 * largest, 2))
        return np.asarray(_MOST_OF_RANGE * ranges + 2 * np.spacing(largest.astype(self._source.dtype)))
