"""A simulator behind the batch interface: whatever its autoreset mode, each step given out is a real one."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from safe_po.environments import doubts, faults
from safe_po.environments.infos import FINAL_OBS, Infos, each_of, per_env, total_of, wrong_length
from safe_po.environments.simulators.base import Simulator
from safe_po.environments.simulators.episode_clock import EpisodeClock
from safe_po.environments.simulators.last_step import LastSteps
from safe_po.environments.singles import MASK_IN_INFO, MASK_METHOD, call
from safe_po.environments.spaces import action_head, observation_layout
from safe_po.environments.stack import CostAudit
from safe_po.ops import Array
from safe_po.policies.masks import MASK_KEY
from safe_po.system.errors import InputError
from safe_po_envs.batch import Generators, Outcome
from safe_po_envs.physics import compute_contact_forces, heard_divergence, physics_of

RESETS_TO_TRY = 3  # that change nothing, before a simulator is taken to have no reset


class SimulatorEnvs:
    """All its environments step together. One that is not in play takes a neutral action, and is ignored."""

    horizon: int | None = None
    idle: Callable[[Array, Array], Array] | None = None  # (indices, obs) -> actions in place of neutral ones
    is_trial = True  # until a policy plays

    def __init__(self, adapter: type[Simulator], env: Any, is_ours: bool) -> None:
        """If `env` `is_ours`, it is closed with this. Otherwise it is left as it was found."""
        undo, self._auditing = ExitStack(), ExitStack()
        if is_ours and hasattr(env, "close"):
            undo.callback(call, "close", env.close)
        self.close = weakref.finalize(self, _close, self._auditing, undo)
        try:
            simulator = self.simulator = adapter(env, undo)
            self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
            self._layout, head = observation_layout(self.observation_space), action_head(self.action_space)
        except BaseException:
            self.close()
            raise
        self.count, self.horizon = simulator.count, simulator.imposed_limit
        self._neutral = head.actions(head.samples(np.zeros((self.count, head.layout.size), np.float32)))
        self._obs = np.zeros((self.count, self._layout.size))
        # Which are at an episode's start; have ended and await their reset; and are in an episode in play.
        self._ready, (self._ended, self._in_play) = np.ones(self.count, bool), np.zeros((2, self.count), bool)
        self._is_abandoned, self._has_functions = True, False
        self.reset_infos: dict[int, dict[str, Any]] = {}  # each simulator gives them in another way, or not
        self._masks: Callable[[], list[Any]] = list  # those in info, read only if they are asked for
        self.clock, self.last_steps = EpisodeClock(simulator), LastSteps(simulator, self._layout)
        self.audit: CostAudit | None = None
        self._start_obs: Array | None = None  # of the latest reset
        self._resets_in_vain = 0.0

    def prepare(self, has_functions: bool, cost_keys: Sequence[str]) -> None:
        """Get ready for cost functions, and for the costs that are read from info."""
        self._auditing.close()
        self._has_functions = has_functions
        self.audit = CostAudit.of(
            self.simulator.env, cost_keys, self._auditing, partial(total_of, count=self.count)
        )
        self.simulator.members.prepare(cost_keys)

    def abandon(self) -> None:
        self._is_abandoned = True

    def start(self, indices: Array, rngs: Generators, alone: bool) -> tuple[Array, Array]:
        simulator = self.simulator
        is_cut = self._in_play[indices]  # by the caller's time limit, of which the simulator knows nothing
        if simulator.mode is AutoresetMode.DISABLED and not self._is_abandoned:
            self._ended[indices[is_cut]] = True
            self._reset_ended()
        elif is_cut.any() and simulator.can_reset and not (alone or self._is_abandoned):
            return indices[:0], self._obs[:0]  # all wait, and are then reset together
        elif self._is_abandoned or (is_cut.any() and simulator.can_reset):
            self._reset(int(rngs[int(indices[0])].integers(2**31)))
        for _ in range(faults.ENDLESS):
            if self._ready[indices].any() or not alone:
                break
            self._advance(self.idle_actions(np.arange(self.count)), indices[:0])
            self._reset_ended()
        else:
            raise faults.endless_episode()
        started = indices[self._ready[indices]]
        self._ready[started], self._in_play[started] = False, True
        return started, self._obs[started]

    def step(self, indices: Array, actions: Array) -> Outcome:
        self._reset_ended()
        sent = self._neutral.copy()
        if self.idle and len(resting := np.setdiff1d(np.flatnonzero(~self._ended), indices)):
            sent[resting] = self.idle_actions(resting)
        sent[indices] = actions
        before, t = self._obs, self.clock.t
        with self.last_steps.expected(indices, t, before, sent):
            reward, terminated, truncated, info = self._advance(sent, indices)
        ended = terminated | truncated
        obs = self.last_steps.observations(self._obs, ended, info, before)
        is_any_ending = bool(ended.any() or t.max() + 1 >= (self.horizon or faults.ENDLESS))
        diverged = np.zeros(self.count, bool) | self.simulator.members.diverged(is_any_ending)
        for index in indices.tolist() if self._has_functions and self.physics(0)[0] is not None else ():
            compute_contact_forces(*self.physics(index)[:2])
        infos = Infos(info, self.count, indices, ended)
        rows = (each[indices] for each in (obs, reward, terminated, truncated, diverged))
        return Outcome(*rows, infos, infos.dicts)  # type: ignore[arg-type, call-arg]

    def present(self) -> tuple[Array, Array]:
        """Every environment's observation before the next step, and whether it is in play."""
        self._reset_ended()
        return self._obs, self._in_play

    def idle_actions(self, indices: Array) -> Array:
        return self.idle(indices, self._obs[indices]) if self.idle else self._neutral[indices]

    def action_masks(self, indices: Array) -> tuple[str, Sequence[Any]]:
        method = self.simulator.mask_method
        masks = call(MASK_METHOD, method) if method else self._masks()
        if not hasattr(masks, "__len__") or len(masks) != self.count:
            raise wrong_length("action masks", masks, self.count)
        return f"{MASK_METHOD}()" if method else MASK_IN_INFO, [masks[index] for index in indices.tolist()]

    def physics(self, index: int) -> tuple[Any, Any, float | None]:
        # A member that resets within its last step has lost that step's physics.
        members = () if self.simulator.mode is AutoresetMode.SAME_STEP else self.simulator.members.local
        return physics_of(members[index].unwrapped) if members else (None, None, None)

    def _reset(self, seed: int) -> None:
        simulator, before, last_start = self.simulator, self._obs, self._start_obs
        self._take_reset(seed)
        self._start_obs = self._obs
        if last_start is not None and not (simulator.members.exist or np.array_equal(before, last_start)):
            # Some have a `reset` that only shows the observations.
            self._resets_in_vain += 1 if np.array_equal(before, self._obs) else -np.inf
            simulator.can_reset &= self._resets_in_vain < RESETS_TO_TRY
        if simulator.needs_trial_step:
            simulator.take_trial_step(self.idle_actions(np.arange(self.count)))
            self._take_reset(seed)
        if self.audit:
            self.audit.clear()
        self._ready = (
            self.clock.restart()
            if simulator.can_reset
            else self.clock.begin(self._ready & (self.clock.t == 0))
        )
        self._ended[:] = self._in_play[:] = self._is_abandoned = False

    def _take_reset(self, seed: int) -> None:
        self._obs = self.last_steps.flat(self.simulator.reset(seed), "reset")
        self._masks = partial(each_of, self.simulator.reset_info, MASK_KEY, self.count)

    def _reset_ended(self) -> None:
        """Where the simulator leaves that to its caller."""
        simulator, mask = self.simulator, self._ended
        if simulator.mode is not AutoresetMode.DISABLED or not mask.any():
            return
        self._obs = np.where(
            mask[:, None], self.last_steps.flat(simulator.reset_some(mask), "reset"), self._obs
        )
        if self.audit:
            self.audit.clear()
        earlier, fresh = self._masks, partial(each_of, simulator.reset_info, MASK_KEY, self.count)
        self._masks = lambda: [
            new if is_new else old for new, old, is_new in zip(fresh(), earlier(), mask, strict=True)
        ]
        self._ready = self._ready | self.clock.begin(mask)
        self._in_play, self._ended = self._in_play & ~mask, mask & False

    def _advance(self, actions: Array, playing: Array) -> tuple[Array, Array, Array, Any]:
        simulator, count = self.simulator, self.count
        simulator.is_learning[:] = False
        simulator.is_learning[playing] = not self.is_trial
        obs, reward, terminated, truncated, info = simulator.step(actions)
        if self.audit:
            self.audit.check()
        if heard_divergence():
            simulator.doubts["diverged"] = doubts.DIVERGED_SOMEWHERE
        self._obs, reward = self.last_steps.flat(obs, "step"), per_env("rewards", reward, count)
        terminated = per_env("terminated flags", terminated, count) != 0
        truncated = per_env("truncated flags", truncated, count) != 0
        ended, was_reset = terminated | truncated, self._ended
        simulator.is_learning &= ended
        self._masks = lambda: each_of(simulator.next_info(info, ended), MASK_KEY, count)
        self.clock.tick(terminated & ~was_reset, truncated & ~was_reset)
        if simulator.mode is AutoresetMode.SAME_STEP:
            self._ready = self.clock.begin(ended)
        elif isinstance(info, Mapping) and any(key in info for key in FINAL_OBS):
            raise InputError(
                f"The simulator's autoreset mode is said to be {simulator.mode.name}, but its info has a "
                "final observation. If it resets within the last step, set metadata['autoreset_mode'] to "
                "SAME_STEP."
            )
        else:  # the step after an end only resets
            self._ready, self._ended = self.clock.begin(was_reset), ended & ~was_reset
            self.last_steps.may_be_resets |= bool(reward[was_reset].any()) and not simulator.members.exist
        self._in_play &= ~ended
        return reward, terminated, truncated, info


def _close(*stacks: ExitStack) -> None:
    for each in stacks:
        each.close()
