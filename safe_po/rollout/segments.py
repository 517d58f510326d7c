"""Fixed-length rollouts, for a simulator too large to play whole episodes: they hold segments of episodes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from safe_po.environments import faults
from safe_po.environments.problem import Problem
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.simulators.last_step_costs import SimulatorCosts
from safe_po.ops import Array
from safe_po.policies.heads import Continuous
from safe_po.policies.layout import Numbers
from safe_po.rollout.collector import Collector, Spans, Steps, in_order, joined
from safe_po.rollout.observation_state import ObservationState
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Episodes, Rollout
from safe_po.settings.environment import split_metric
from safe_po_envs.batch import Envs


@dataclass(frozen=True)
class Segments(Rollout):
    """What a `Rollout` holds for each episode, this holds for each segment of one."""

    first_t: Array
    ended: Array
    earlier: Array  # [spans, 1 + 2K]: its episode's return so far, its discounted costs and its plain ones

    @classmethod
    def of(cls, rollout: Rollout) -> "Segments":
        """A whole episode is one segment."""
        count, totals = len(rollout.lengths), 2 * rollout.signals.shape[1] - 1
        whole = {
            "first_t": np.zeros(count, int),
            "ended": np.ones(count, bool),
            "earlier": np.zeros((count, totals)),
        }
        return cls(**whole | rollout.arrays())

    @cached_property
    def t(self) -> Array:
        return super().t + np.repeat(self.first_t, self.lengths)

    @property
    def _cut(self) -> Array:
        return ~self.ended

    def pick(self, chosen: Array) -> "Segments":
        """The spans for which `chosen` is set."""
        rows = np.flatnonzero(chosen.repeat(self.lengths))
        index = dict.fromkeys(("obs", "samples", "signals", "masks", "applied"), rows) | {
            "diverged_lengths": rows[:0]
        }
        return Segments(**{name: array[index.get(name, chosen)] for name, array in self.arrays().items()})

    def totals(self, discounts: Sequence[float]) -> Array:
        """Like `earlier`, after each segment."""
        sums = self.returns(), self.episode_costs(discounts), self.episode_costs()
        return self.earlier + np.column_stack(sums)

    def _episodes(self, discounts: Sequence[float]) -> Episodes:
        returns, costs, plain = np.split(self.totals(discounts)[self.ended], [1, 1 + len(discounts)], axis=1)
        lengths = self.first_t + self.lengths
        return Episodes(returns[:, 0], costs, plain, lengths[self.ended], self.metrics[self.ended])


class SegmentCollector(Collector):
    """In training, it pauses each episode at the quota, and goes on with it in the next rollout."""

    def __init__(self, problem: Problem, envs: Envs, numbers: Sequence[int]) -> None:
        super().__init__(problem, envs, numbers)
        self._discounts = [cost.discount for cost in problem.costs]
        self._totals = np.zeros((len(numbers), 1 + 2 * len(problem.costs)))  # of each open episode
        self._paused: tuple[ObservationState, list[Steps]] | None = None
        self._undo = ExitStack()  # of what a player has done to the simulator

    @faults.watching_mujoco()
    def collect(self, request: Request, watch: Any = None) -> Rollout:
        paused, self._paused, repeat = self._paused, None, request.actor.memory.action_repeat
        if not request.is_training:
            return super().collect(request, watch)
        observed, earlier = paused or (self._begin(request), [])
        quota = max(request.quota, repeat)
        with self._undo:
            steps, spans, first_t = self._play(
                request, observed, np.inf, lambda taken: taken.mean() >= quota, watch
            )
        # An action that is still held waits with its steps for the next rollout, so no decision is split.
        whole, held = _split_off(joined(earlier + steps), waiting := self._t % repeat)
        lengths = self._t - waiting - first_t
        rows = np.flatnonzero(lengths > 0)
        finals, is_held, never = observed.now(rows), waiting[rows] > 0, np.zeros(len(rows), bool)
        finals[is_held] = held.obs[np.searchsorted(held.owners, rows[is_held])]
        spans.append(
            Spans(
                rows,
                first_t[rows],
                never,
                never,
                lengths[rows],
                never,
                finals,
                self._metrics.blank(len(rows)),
            )
        )
        self._paused = observed, [held]
        return self._with_totals(*in_order(whole, spans, self._numbers))

    def _player(self, request: Request, observed: ObservationState) -> Any:
        player, envs, costs = super()._player(request, observed), self.envs, self._costs
        if not (
            isinstance(envs, SimulatorEnvs) and isinstance(costs, SimulatorCosts) and envs.simulator.device
        ):
            return player
        from safe_po.rollout import on_device  # only now, since it imports torch

        player = on_device.with_network_on(player, envs.simulator.device)
        problem, actor = self._problem, player.actor
        needs_the_host = (  # between one step and the next
            len(costs.readers) < len(costs.functions)
            or not isinstance(actor.network, on_device.DeviceLayers)
            or not (isinstance(actor.head, Continuous) and isinstance(actor.observations, Numbers))
            or any((actor.memory.is_needed, request.expert, self._guard.shield, envs.horizon))
            or envs.simulator.members.exist
        )
        if needs_the_host or not request.is_training:
            return player
        keys = [
            *filter(None, self._keys),
            *(split_metric(each)[1] for each in problem.metrics),
            *problem.critic_info,
        ]
        readers = list(costs.readers.values())
        return on_device.AheadPlayer(player, envs, readers, keys, max(request.quota, 1), self._undo)

    def _with_totals(self, played: Rollout, spans: Spans) -> Segments:
        owners, first_t, ended = spans.owners, spans.first_t, spans.ended
        earlier = self._totals[owners] * (first_t > 0)[:, None]
        segments = Segments(**vars(played), first_t=first_t, ended=ended, earlier=earlier)
        self._totals[owners[~ended]] = segments.totals(self._discounts)[~ended]
        return segments


def _split_off(steps: Steps, counts: Array) -> tuple[Steps, Steps]:
    """All but each environment's last `counts` steps, and then those, each by environment."""
    order = np.argsort(steps.owners, kind="stable")
    owners = steps.owners[order]
    is_late = np.searchsorted(owners, owners, side="right") - np.arange(len(owners)) <= counts[owners]
    return steps.take(order[~is_late]), steps.take(order[is_late])
