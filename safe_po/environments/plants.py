"""Environments of which each is another plant: other arguments, other physics, or a delay."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import mujoco
import numpy as np

from safe_po.environments.probe import EnvFacts
from safe_po.environments.spaces import action_head, observation_layout
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.settings.ranges import DELAY, FACTORS, NOISE, NOMINAL, Plant, Range, plant_text
from safe_po.system.errors import InputError, suggest
from safe_po_envs.batch import Outcome, SeparateEnvs

MAX_DELAY = 1000
_ONLY = np.zeros(1, int)
# The arrays of an MjModel that each factor scales, and their columns.
_SCALED: dict[str, dict[str, Any]] = {
    "mass": {"body_mass": ..., "body_inertia": ...},
    "friction": {"geom_friction": np.s_[:, :1], "pair_friction": np.s_[:, :2]},
    "motor": {"actuator_gainprm": np.s_[:, :3], "actuator_biasprm": np.s_[:, :3], "actuator_forcerange": ...},
}


def require_plants(ranges: Sequence[Range], env: EnvSpec, facts: EnvFacts, flag: str = "--vary") -> None:
    """Refuse what cannot be varied, by making the plants at both ends of each range."""
    if ranges and facts.num_envs:
        raise InputError(
            f"{facts.name} is a batch, which {flag} cannot change. Give a single environment with --env."
        )
    defaults, takes_any = env.parameters()
    for each in ranges:
        ends, name = each.values or (each.low, each.high), each.name
        if name in NOMINAL and name not in defaults:
            _require_built_in(each, ends, facts, flag)
        elif name not in defaults and not takes_any:
            known = [*defaults, *NOMINAL]
            raise InputError(
                f"{flag} names {name!r}, which {facts.name} does not take.{suggest(name, known)} Choose "
                f"from: {', '.join(known)}."
            )
    envs = VariedEnvs(env, [0], False, [])
    try:
        for plant in ({each.name: end} for each in ranges for end in each.values or (each.low, each.high)):
            envs.choose([plant])
            envs.reset(0, np.random.default_rng(0))
    finally:
        envs.close()


def _require_built_in(each: Range, ends: Sequence[Any], facts: EnvFacts, flag: str) -> None:
    are_numbers = all(isinstance(end, int | float) and np.isfinite(end) for end in ends)
    if each.name == DELAY:
        if not (are_numbers and each.values and all(end in range(MAX_DELAY + 1) for end in ends)):
            raise InputError(f"{flag} {DELAY} takes whole steps from 0 to {MAX_DELAY:,}, as in {DELAY}=0:2.")
        if facts.has_masks:
            raise InputError(
                f"{facts.name} has action masks, and a delayed action might be forbidden when it arrives. "
                f"Leave out {DELAY}."
            )
    elif not are_numbers or min(ends) < 0 or (each.name == "mass" and min(ends) == 0):
        kind = "a share of each observation's spread" if each.name == NOISE else "a factor, such as 0.8"
        raise InputError(f"{flag} {each} does not fit. Each value is {kind}, and cannot be negative.")


class VariedEnvs(SeparateEnvs):
    """Each environment is a batch of one, which is made again whenever its arguments change."""

    def __init__(
        self, spec: EnvSpec, numbers: Sequence[int], has_functions: bool, keys: Sequence[str]
    ) -> None:
        self._spec, self._numbers, self._options = spec, numbers, (has_functions, keys)
        self._ours = NOMINAL.keys() - spec.parameters()[0]  # the factory's own argument of a name comes first
        self._arguments: list[Plant] = [{} for _ in numbers]
        self.parts: list[Any] = [spec.open([number], has_functions, keys) for number in numbers]
        self.settings: list[Plant] = [dict(NOMINAL) for _ in numbers]
        first = self.parts[0]
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.horizon, self._head = first.horizon, action_head(first.action_space)
        self._late: list[deque[Array]] = [deque() for _ in numbers]
        self._unscaled: list[list[tuple[Array, Array]]] = [[] for _ in numbers]
        self.noises: dict[int, np.random.Generator] = {}  # of each open episode

    def choose(self, plants: Sequence[Plant | None]) -> None:
        """A plant for each environment, from its next episode on. None leaves one as it is."""
        for index, plant in enumerate(plants):
            if plant is not None:
                self.settings[index] = NOMINAL | {name: plant[name] for name in plant.keys() & self._ours}
                if (arguments := {k: v for k, v in plant.items() if k not in self._ours}) != self._arguments[
                    index
                ]:
                    self._make(index, arguments)

    @property
    def reset_infos(self) -> Mapping[int, Mapping[str, Any]]:
        return {index: part.reset_infos[0] for index, part in enumerate(self.parts) if part.reset_infos}

    def reset(self, index: int, rng: np.random.Generator) -> Array:
        for values, unscaled in self._unscaled[index]:
            values[:] = unscaled
        if self._unscaled[index]:
            mujoco.mj_setConst(*self.physics(index)[:2])
        obs: Array = self.parts[index].reset(0, rng)
        # Spawned, so that the episode's own random numbers are those of the nominal plant.
        self.noises[index], self._unscaled[index] = rng.spawn(1)[0], []
        self._late[index].clear()
        if factors := {name: factor for name in FACTORS if (factor := self.settings[index][name]) != 1}:
            self._scale(index, factors)  # after the reset, which may build a new model or draw its masses
        return obs

    def step(self, indices: Array, actions: Array) -> Outcome:
        outcomes = [
            self.parts[index].step(_ONLY, self._delayed(index, actions[row : row + 1]))
            for row, index in enumerate(indices.tolist())
        ]
        obs, reward, terminated, truncated, diverged = map(
            np.concatenate, list(zip(*outcomes, strict=True))[:5]
        )
        columns = _Columns(outcomes) if outcomes[0].columns else {}
        return Outcome(
            obs,
            reward,
            terminated,
            truncated,
            diverged,
            columns,
            lambda: [each.infos()[0] for each in outcomes],
        )

    def action_masks(self, indices: Array) -> tuple[str, Sequence[Any]]:
        found = [self.parts[index].action_masks(_ONLY) for index in indices.tolist()]
        return found[0][0], [masks[0] for _, masks in found]

    def physics(self, index: int) -> tuple[Any, Any, float | None]:
        physics: tuple[Any, Any, float | None] = self.parts[index].physics(0)
        return physics

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def _make(self, index: int, arguments: Plant) -> None:
        spec = replace(self._spec, arguments=self._spec.arguments | arguments)
        try:
            part = spec.open([self._numbers[index]], *self._options)
        except InputError as error:
            raise InputError(f"The plant with {plant_text(arguments)} cannot be made. {error}") from error
        self.parts[index].close()
        self.parts[index], self._arguments[index], self._unscaled[index] = part, arguments, []
        layouts = map(observation_layout, (part.observation_space, self.observation_space))
        if (
            len(set(layouts)) > 1
            or part.horizon != self.horizon
            or not self._head.has_space_of(action_head(part.action_space))
        ):
            raise InputError(
                f"The plant with {plant_text(arguments)} has other spaces or another time limit, and one "
                "policy must fit every plant. Keep those fixed, and scale the action inside the step."
            )

    def _scale(self, index: int, factors: Mapping[str, float]) -> None:
        model, data, _ = self.physics(index)
        if not isinstance(model, mujoco.MjModel):
            raise InputError(
                f"{next(iter(factors))} scales a MuJoCo model, and {self._spec.name} has none in this "
                "process. Give its factory an argument of that name."
            )
        for name, factor in factors.items():
            for field, columns in _SCALED[name].items():
                values = getattr(model, field)[columns]
                self._unscaled[index].append((values, values.copy()))
                values *= factor
        mujoco.mj_setConst(model, mujoco.MjData(model))
        mujoco.mj_forward(model, data)

    def _delayed(self, index: int, action: Array) -> Array:
        """Until the first action arrives, the plant gets the middle one, or a shield's first one."""
        late, delay = self._late[index], int(self.settings[index][DELAY])
        if not delay:
            return action
        if not late:
            middle = self._head.actions(self._head.samples(np.zeros((1, self._head.layout.size))))
            late.extend([middle if self._spec.shield is None else action.copy()] * delay)
        late.append(action.copy())
        return late.popleft()


class _Columns(Mapping[str, Array]):
    """Those of several outcomes, joined only when one is read."""

    def __init__(self, outcomes: Sequence[Outcome]) -> None:
        self._outcomes = outcomes

    def __getitem__(self, key: str) -> Array:
        return np.concatenate([each.columns[key] for each in self._outcomes])

    def __iter__(self) -> Any:
        return iter(self._outcomes[0].columns)

    def __len__(self) -> int:
        return len(self._outcomes[0].columns)
