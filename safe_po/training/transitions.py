"""From all the steps so far to the table of n-step transitions that an off-policy update draws from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from safe_po.algos.sac import Draw
from safe_po.ops import Array
from safe_po.policies.heads import Head
from safe_po.rollout.rollout import Rollout


@dataclass(frozen=True, kw_only=True)
class Shape:
    """What a transition is. Each array has an entry for the reward, and then one for each enforced cost."""

    head: Head
    steps: int  # n
    gammas: Array
    discounts: Array  # of the limits themselves
    horizon: int | None
    shield_columns: Sequence[int]  # that count a shield's interventions


class Transitions:
    def __init__(
        self, played: Rollout, logged: int, shape: Shape, inputs: Callable[[Array, Array], Sequence[Tensor]]
    ) -> None:
        """The first `logged` steps are from a log. `inputs` scales states for the policy and the critics."""
        t, lengths, count = played.t, played.lengths, len(played.obs)
        final_t = t[played.starts] + lengths
        is_truncated = ~(played.terminated | played._cut)
        horizon = shape.horizon or final_t[is_truncated].max(initial=0) or np.inf
        # No mask is read after an episode's last step.
        masks = np.vstack((played.masks, np.ones((len(lengths), played.masks.shape[1]), bool)))
        self._shown, seen = inputs(np.vstack((played.obs, played.final_obs)), masks)
        # The critics see how near the time limit is, on the discount's scale: far from it, that is zero.
        nearness = min(shape.gammas[0], 1 - 1 / horizon) ** np.maximum(horizon - np.r_[t, final_t], 0)
        self._seen = torch.cat((seen, seen.new_tensor(3 * np.isfinite(horizon) * nearness[:, None])), dim=1)

        episode = np.arange(len(lengths)).repeat(lengths)
        left, ends = (
            final_t[episode] - t,
            (played.terminated | (is_truncated & (final_t >= horizon)))[episode],
        )
        # Where masks forbid anything, a state with no known mask has no value, so the last step stands in.
        hops = np.minimum(left - (~ends & ~played.masks.all()), shape.steps)
        signals = played.signals.copy()
        for later in range(1, min(shape.steps, count)):
            signals[:-later] += (hops[:-later, None] > later) * shape.gammas**later * played.signals[later:]
        discounts = ~(ends & (hops == left))[:, None] * shape.gammas ** hops[:, None]
        following = np.where(hops == left, count + episode, np.arange(count) + hops)
        rows = np.flatnonzero(hops if hops.any() else left)

        # Where a shield changed the action, the step shows what each of the two actions leads to.
        head, samples, signals = shape.head, played.samples[rows].astype(float), signals[rows]
        self._logged = int(np.searchsorted(rows, logged))
        if played.applied.size:
            applied = played.applied[rows].reshape(-1, *head.layout.shape)
            changed = (applied != head.actions(played.samples[rows])).reshape(len(rows), -1).any(axis=1)
            changed[: self._logged] = False  # a log holds the applied actions alone
            interventions = played.signals[rows] * np.isin(range(len(shape.gammas)), shape.shield_columns)
            rows, signals = (
                np.r_[rows, rows[changed]],
                np.vstack((signals, (signals - interventions)[changed])),
            )
            samples = np.vstack((samples, head.samples_of(applied)[changed]))
        parts = (
            head.features(samples),
            signals,
            discounts[rows],
            shape.discounts ** t[rows, None],
            (rows < logged)[:, None],
        )
        self._table, self._widths = seen.new_tensor(np.hstack(parts)), [part.shape[1] for part in parts]
        self._rows = torch.from_numpy(np.column_stack((rows, following[rows]))).to(seen.device)

    def draw(self, size: int, generator: torch.Generator) -> Draw:
        """Every other transition is from the log, if there is one (Ball et al., 2023)."""
        count, logged = len(self._table), self._logged
        chosen = self._rows.new_empty(size).random_(logged * (logged < count), count, generator=generator)
        if logged:
            chosen[::2].random_(0, logged, generator=generator)
        now, after = self._rows.index_select(0, chosen).T
        actions, signals, discounts, weights, is_logged = self._table.index_select(0, chosen).split(
            self._widths, dim=1
        )
        return Draw(
            self._shown.index_select(0, now),
            self._seen.index_select(0, now),
            actions,
            signals,
            discounts,
            weights,
            is_logged,
            self._shown.index_select(0, after),
            self._seen.index_select(0, after),
        )
