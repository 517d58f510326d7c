"""Request -> Rollout: the episodes of one process's environments, whatever their kind."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from safe_po.acting.actor import Layers
from safe_po.environments import faults
from safe_po.environments.costs import CostMeter, info_key
from safe_po.environments.guard import Guard
from safe_po.environments.metrics import MetricMeter
from safe_po.environments.problem import Problem
from safe_po.environments.simulators.costs import SimulatorCosts
from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.ops import Array
from safe_po.rollout.fragments import Ledger
from safe_po.rollout.noise import OwnNoise, SharedNoise
from safe_po.rollout.player import Moves, Player
from safe_po.rollout.recording import Pieces, Steps, in_order, joined, split_off
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.sight import Sight
from safe_po.settings.common import MAX_SEPARATE_ENVS
from safe_po_envs.batch import Envs, Generators
from safe_po_envs.step import PhysicsWanted

_RESTING, _WAITING, _PLAYING = range(3)
_Watch = Callable[[Array], None]


class Collector:
    def __init__(self, problem: Problem, numbers: Sequence[int], compiled: bool = True) -> None:
        """`numbers` are these environments' places among all the run's. A simulator brings its own."""
        self._keys, self._is_simulator = list(map(info_key, problem.costs)), bool(problem.facts.num_envs)
        numbers = range(problem.facts.num_envs) if problem.facts.num_envs else numbers
        self.envs: Envs = problem.env.open(numbers, not all(self._keys), list(filter(None, self._keys)))
        self._guard = Guard(self.envs, numbers, problem.env, problem.facts.has_masks)
        self._numbers = np.array(numbers)
        self._compiled = compiled and hasattr(self.envs, "state") and problem.env.shield is None
        self._metrics = MetricMeter(problem.metrics, numbers)
        self._costs: CostMeter | None = None
        if isinstance(self.envs, SimulatorEnvs):
            self._costs, self.envs.is_trial = SimulatorCosts(problem.costs, self.envs), False
            self.envs.simulator.doubts = problem.facts.doubts
        elif not problem.has_only_built_in_costs:
            space, physics = self.envs.observation_space, self.envs.physics
            self._costs = CostMeter(problem.costs, space, physics, numbers, stepwise=not self._compiled)
        self._ledger = Ledger(len(numbers), [cost.discount for cost in problem.costs])
        self._status, self._t = np.zeros((2, len(numbers)), int)
        self._problem = problem
        self._paused: tuple[Sight, list[Steps]] | None = None

    def close(self) -> None:
        self.envs.close()

    @faults.watching_mujoco()
    def collect(self, request: Request, watch: _Watch | None = None) -> Rollout:
        """`watch` is given the rewards and costs of each step, [environments playing, 1 + K]."""
        if self._costs and not self._costs.is_stepwise:
            # It is quicker to measure many steps at once. If a function wants the physics, play them again.
            with suppress(PhysicsWanted):
                if not watch:
                    return self._collect(request, None)
            self._costs.is_stepwise = True
        return self._collect(request, watch)

    def _collect(self, request: Request, watch: _Watch | None) -> Rollout:
        status, t, horizon = self._status, self._t, self.envs.horizon or faults.ENDLESS
        sight, steps = self._paused if request.runs_on and self._paused else self._begin(request)
        self._paused, repeat = None, request.actor.memory.action_repeat
        player, rngs = self._player(request, sight)
        stride = 1 if watch or (self._costs and self._costs.is_stepwise) else horizon
        taken, first_t, is_steady = np.zeros_like(t), t - t % repeat, False
        pieces: list[Pieces] = []

        def set_down(indices: Array, lengths: Array, ended: bool, terminated: Array, diverged: Array) -> None:
            metrics = self._metrics.finish(indices) if ended else self._metrics.blank(len(indices))
            finals = sight.now(indices) if request.keeps_steps else sight.obs[indices]
            marks = first_t[indices], np.full(len(indices), ended), diverged
            pieces.append(Pieces(indices, *marks, lengths, terminated, finals, metrics))

        while not (request.runs_on and taken.mean() >= max(request.quota, repeat)):
            if not is_steady:
                is_steady, playing = self._start(rngs, sight), np.flatnonzero(status == _PLAYING)
                if not len(playing):
                    break
            began = t[playing]
            moves = player.play(playing, np.minimum(horizon - began, stride))
            outcome, counts = moves.outcome, moves.counts
            owners, times, last = _rows_of(playing, began, counts, len(moves.inputs))
            truncated = outcome.truncated | (times + 1 >= horizon)
            signals = self._signals(owners, times, moves, truncated)
            if watch:
                watch(signals)
            steps.append(_steps_of(moves, owners, times, signals, sight if request.keeps_steps else None))
            sight.advance(playing, outcome.obs[last], signals[last])
            t[playing] = began + counts
            taken[playing] += counts

            terminated, diverged = outcome.terminated[last], outcome.diverged[last]
            if (is_over := terminated | truncated[last] | diverged).any():
                over, is_steady = playing[is_over], False
                if (
                    self.envs.horizon is None
                    and (is_over & ~(terminated | diverged | outcome.truncated[last])).any()
                ):
                    raise faults.endless_episode()
                set_down(over, t[over] - first_t[over], True, terminated[is_over], diverged[is_over])
                is_enough = taken[over] + (request.typical_length or t[over]) / 2 > request.quota
                status[over] = np.where(is_enough & (not request.runs_on), _RESTING, _WAITING)
                t[over] = first_t[over] = 0

        if not request.runs_on:
            return in_order(joined(steps), pieces)[0]
        # An action that is still held waits with its steps for the next rollout, so no decision is split.
        whole, held = split_off(joined(steps), waiting := t % repeat)
        paused = np.flatnonzero(t - waiting > first_t)
        set_down(paused, (t - waiting - first_t)[paused], False, *np.zeros((2, len(paused)), bool))
        is_held = waiting[paused] > 0
        pieces[-1].final_obs[is_held] = held.obs[np.searchsorted(held.owners, paused[is_held])]
        self._paused = sight, [held]
        return self._ledger.enter(*in_order(whole, pieces))

    def _begin(self, request: Request) -> tuple[Sight, list[Steps]]:
        self.envs.abandon()
        self._status[:], self._t[:] = _RESTING, 0
        self._status[self._chosen(request)] = _WAITING
        shown = self._problem.critic_info if request.keeps_steps else {}
        names = [cost.name for cost in self._problem.costs]
        return Sight(request.actor, names, shown, self._numbers.tolist()), []

    def _chosen(self, request: Request) -> Array:
        if not self._is_simulator:
            return np.flatnonzero(self._numbers < request.num_envs)
        # Its environments may differ, as terrains do, so the first ones would be no fair sample.
        order = np.random.default_rng(request.stream[:2]).permutation(self._numbers)
        return np.roll(order, -request.first_env)[: request.num_envs]

    def _player(self, request: Request, sight: Sight) -> tuple[Any, Generators]:
        actor, numbers = request.actor, self._numbers
        kind = OwnNoise if len(numbers) <= MAX_SEPARATE_ENVS else SharedNoise
        noise: Any = kind(
            None if request.deterministic else actor, actor.head.layout.size, request.stream, numbers
        )
        is_plain = isinstance(actor.network, Layers) and not (actor.memory.adds_inputs or request.coach)
        if self._compiled and is_plain:
            from safe_po.rollout.compiled_player import CompiledPlayer  # Numba is slow to import

            return CompiledPlayer(self.envs, actor, noise, sight), noise.rngs  # type: ignore[arg-type]
        total = len(numbers) if self._is_simulator else request.num_envs
        return Player(self._guard, actor, noise, sight, numbers, total, self._t, request.coach), noise.rngs

    def _start(self, rngs: Generators, sight: Sight) -> bool:
        """Begin what episodes can begin, and say whether none is left waiting."""
        waiting = np.flatnonzero(self._status == _WAITING)
        if not len(waiting):
            return True
        started, obs = self.envs.start(waiting, rngs, alone=_PLAYING not in self._status)
        faults.require_finite_start(obs, self._numbers[started])
        self._status[started] = _PLAYING
        sight.begin(started, obs, self.envs.reset_infos)
        return len(started) == len(waiting)

    def _signals(self, owners: Array, t: Array, moves: Moves, truncated: Array) -> Array:
        """Each step's reward and costs."""
        outcome = moves.outcome
        if not math.isfinite(np.vdot(outcome.obs, outcome.obs) + outcome.reward.sum()):
            faults.require_finite_steps(outcome, self._numbers[owners], t)
        signals = np.empty((len(outcome.obs), 1 + len(self._keys)))
        signals[:, 0] = outcome.reward
        if self._costs:
            obs = moves.inputs[:, : outcome.obs.shape[1]]
            signals[:, 1:] = self._costs.measure(owners, t, obs, moves.actions, outcome, truncated)
        else:
            for column, key in enumerate(self._keys, start=1):
                signals[:, column] = outcome.columns[key or ""]
        self._metrics.measure(owners, t, outcome)
        return signals


def _steps_of(moves: Moves, owners: Array, t: Array, signals: Array, sight: Sight | None) -> Steps:
    """With no `sight`, only the signals are kept."""
    nothing = np.zeros((len(owners), 0), bool)
    if sight is None:
        return Steps(owners, nothing, nothing, signals, nothing)
    rows = sight.rows(moves.inputs, owners, t, moves.outcome)
    return Steps(owners, rows, moves.samples, signals, nothing if moves.masks is None else moves.masks)


def _rows_of(playing: Array, began: Array, counts: Array, steps: int) -> tuple[Array, Array, Array | slice]:
    """Each step's environment and its t, and the row of each environment's last step."""
    if steps == len(playing):
        return playing, began, slice(None)
    ends = np.cumsum(counts)
    return playing.repeat(counts), np.arange(steps) + (began + counts - ends).repeat(counts), ends - 1
