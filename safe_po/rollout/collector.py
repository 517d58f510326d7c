"""The collector of whole episodes: it plays a policy in one process's environments, of any kind."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from safe_po.environments import faults
from safe_po.environments.action_filter import ActionFilter
from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.metrics import MetricMeter
from safe_po.environments.problem import Problem
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.environments.simulators.last_step_costs import SimulatorCosts
from safe_po.ops import Array
from safe_po.rollout.noise import OwnNoise, SharedNoise
from safe_po.rollout.observation_state import ObservationState
from safe_po.rollout.player import Moves, Player
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Rollout
from safe_po.settings.common import MAX_SEPARATE_ENVS
from safe_po_envs.batch import Envs, Generators, Outcome


class Steps(NamedTuple):
    owners: Array  # each one's environment
    obs: Array
    samples: Array
    signals: Array
    masks: Array
    applied: Array

    def take(self, rows: Array) -> "Steps":
        return Steps(*(column.take(rows, axis=0) for column in self))


class Spans(NamedTuple):
    """Episodes, or the parts of them that one request played."""

    owners: Array
    first_t: Array
    ended: Array
    diverged: Array
    lengths: Array
    terminated: Array
    final_obs: Array
    metrics: Array


def joined(steps: list[Steps]) -> Steps:
    return Steps(*map(np.concatenate, zip(*steps, strict=True)))


def in_order(steps: Steps, parts: list[Spans], numbers: Array) -> tuple[Rollout, Spans]:
    """By environment and then by time, without those that diverged."""
    every = Spans(*map(np.concatenate, zip(*parts, strict=True)))
    every = Spans(*(column[np.argsort(every.owners, kind="stable")] for column in every))
    rows = np.argsort(steps.owners, kind="stable")[np.repeat(~every.diverged, every.lengths)]
    kept = Spans(*(column[~every.diverged] for column in every))
    rollout = Rollout(
        **{name: getattr(steps, name).take(rows, axis=0) for name in Steps._fields[1:]},
        lengths=kept.lengths,
        owners=numbers[kept.owners],
        terminated=kept.terminated,
        final_obs=kept.final_obs,
        metrics=kept.metrics,
        diverged_lengths=every.lengths[every.diverged],
    )
    return rollout, kept


_RESTING, _WAITING, _PLAYING = range(3)
_Watch = Callable[[Array], None]


class Collector:
    def __init__(self, problem: Problem, envs: Envs, numbers: Sequence[int]) -> None:
        """`numbers` are these environments' places among all the run's."""
        self._keys, self._is_simulator = list(map(info_key, problem.costs)), bool(problem.facts.num_envs)
        self.envs = envs
        self._guard = ActionFilter(self.envs, numbers, problem.env, problem.facts.has_masks)
        self._numbers = np.array(numbers)
        self._metrics = MetricMeter(problem.metrics, numbers)
        self._costs: CostMeter | None = None
        if isinstance(self.envs, SimulatorEnvs):
            self._costs, self.envs.is_trial = SimulatorCosts(problem.costs, self.envs), False
            self.envs.simulator.doubts = problem.facts.doubts
        elif not problem.has_only_built_in_costs:
            self._costs = CostMeter(
                problem.costs,
                problem.facts.observations,
                envs.physics,
                numbers,
                stepwise=not hasattr(envs, "state") or problem.env.shield is not None,
            )
        self._status, self._t = np.zeros((2, len(numbers)), int)
        self._problem = problem

    def close(self) -> None:
        self.envs.close()

    @faults.watching_mujoco()
    def collect(self, request: Request, watch: _Watch | None = None) -> Rollout:
        """`watch` is given the rewards and costs of each step, [environments playing, 1 + K]."""
        if self._costs:
            self._costs.is_stepwise = True
        observed = self._begin(request)
        steps, spans, _ = self._play(request, observed, request.quota, lambda taken: False, watch)
        return in_order(joined(steps), spans, self._numbers)[0]

    def _begin(self, request: Request) -> ObservationState:
        self.envs.abandon()
        self._status[:], self._t[:] = _RESTING, 0
        self._status[self._chosen(request)] = _WAITING
        shown = self._problem.critic_info if request.keeps_steps else {}
        return ObservationState(
            request.actor, [cost.name for cost in self._problem.costs], shown, self._numbers.tolist()
        )

    def _play(
        self,
        request: Request,
        observed: ObservationState,
        quota: float,
        is_enough: Callable[[Array], bool],
        watch: _Watch | None,
    ) -> tuple[list[Steps], list[Spans], Array]:
        """Step until each environment has played about `quota` steps, or their counts of steps `is_enough`.

        It returns the steps, the episodes that ended, and the t at which each open one entered this call.
        """
        status, t, horizon = self._status, self._t, self.envs.horizon or faults.ENDLESS
        player, steps, spans = self._player(request, observed), list[Steps](), list[Spans]()
        taken, first_t, is_steady = np.zeros_like(t), t - t % request.actor.memory.action_repeat, False
        while not is_enough(taken):
            if not is_steady:
                is_steady, playing = self._start(player.rngs, observed), np.flatnonzero(status == _PLAYING)
                if not len(playing):
                    break
            moves = player.play(playing, now := t[playing])
            outcome, is_at_horizon = moves.outcome, now + 1 >= horizon
            obs = observed.obs[playing]
            signals = self._signals(
                playing, now, obs, moves.actions, outcome, outcome.truncated | is_at_horizon
            )
            if watch:
                watch(signals)
            steps.append(_steps_of(moves, playing, now, signals, observed if request.keeps_steps else None))
            observed.advance(playing, outcome.obs, signals)
            t[playing] += 1
            taken[playing] += 1

            has_ended = outcome.terminated | outcome.truncated | outcome.diverged
            if (is_over := has_ended | is_at_horizon).any():
                if self.envs.horizon is None and (is_at_horizon & ~has_ended).any():
                    raise faults.endless_episode()
                over, is_steady = playing[is_over], False
                finals = observed.now(over) if request.keeps_steps else observed.obs[over]
                marks = (
                    first_t[over],
                    np.ones(len(over), bool),
                    outcome.diverged[is_over],
                    t[over] - first_t[over],
                )
                spans.append(
                    Spans(over, *marks, outcome.terminated[is_over], finals, self._metrics.finish(over))
                )
                # An environment starts another episode if at least half of it should fit into the quota.
                rests = taken[over] + (request.typical_length or t[over]) / 2 > quota
                status[over], t[over], first_t[over] = np.where(rests, _RESTING, _WAITING), 0, 0
        return steps, spans, first_t

    def _chosen(self, request: Request) -> Array:
        if not self._is_simulator:
            return np.flatnonzero(self._numbers < request.num_envs)
        # Its environments may differ, as terrains do, so the first ones would be no fair sample.
        order = np.random.default_rng(request.stream[:2]).permutation(self._numbers)
        return np.roll(order, -request.first_env)[: request.num_envs]

    def _player(self, request: Request, observed: ObservationState) -> Any:
        actor, numbers = request.actor, self._numbers
        kind = OwnNoise if len(numbers) <= MAX_SEPARATE_ENVS else SharedNoise
        noise = kind(
            None if request.deterministic else actor, actor.head.layout.size, request.stream, numbers
        )
        total = len(numbers) if self._is_simulator else request.num_envs
        return Player(self._guard, actor, noise, observed, numbers, total, request.expert)

    def _start(self, rngs: Generators, observed: ObservationState) -> bool:
        """Begin what episodes can begin, and say whether none is left waiting."""
        waiting = np.flatnonzero(self._status == _WAITING)
        if not len(waiting):
            return True
        started, obs = self.envs.start(waiting, rngs, alone=_PLAYING not in self._status)
        faults.require_finite_start(obs, self._numbers[started])
        self._status[started] = _PLAYING
        observed.begin(started, obs, self.envs.reset_infos)
        return len(started) == len(waiting)

    def _signals(
        self, owners: Array, t: Array, obs: Array, actions: Array, outcome: Outcome, truncated: Array
    ) -> Array:
        """Each step's reward and costs."""
        if not math.isfinite(np.vdot(outcome.obs, outcome.obs) + outcome.reward.sum()):
            faults.require_finite_steps(outcome, self._numbers[owners], t)
        signals = np.empty((len(outcome.obs), 1 + len(self._keys)))
        signals[:, 0] = outcome.reward
        if self._costs:
            signals[:, 1:] = self._costs.measure(owners, t, obs, actions, outcome, truncated)
        else:
            for column, key in enumerate(self._keys, start=1):
                signals[:, column] = outcome.columns[key or ""]
        self._metrics.measure(owners, t, outcome)
        return signals


def _steps_of(
    moves: Moves, owners: Array, t: Array, signals: Array, observed: ObservationState | None
) -> Steps:
    """With no `observed`, only the signals are kept."""
    nothing = np.zeros((len(owners), 0), bool)
    if observed is None:
        return Steps(owners, nothing, nothing, signals, nothing, nothing)
    rows = observed.rows(moves.inputs, owners, t, moves.outcome)
    masks, applied = (nothing if each is None else each for each in (moves.masks, moves.applied))
    return Steps(owners, rows, moves.samples, signals, masks, applied)
