"""What the wrappers around a user's environment do to its time limit, its statistics and its costs."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium
from gymnasium import wrappers

from safe_po.environments.critic_info import numbers_in
from safe_po.system.errors import InputError
from safe_po_envs.bridge.client import SafetyGymnasiumEnv
from safe_po_envs.step import five_values

_Env = gymnasium.Env[Any, Any]
_STEP_ONCE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_NORMALISERS = (
    wrappers.NormalizeObservation,
    wrappers.NormalizeReward,
    wrappers.vector.NormalizeObservation,
    wrappers.vector.NormalizeReward,
)


def layers_of(env: Any) -> list[Any]:
    """The environment's wrappers from the outside in, and then the environment itself."""
    layers = [env]
    while (inner := _inner(layers[-1])) is not None and not any(inner is each for each in layers):
        layers.append(inner)
    return layers


def _inner(layer: Any) -> Any:
    if isinstance(layer, gymnasium.Wrapper | gymnasium.vector.VectorWrapper):
        return layer.env
    # A batch's other wrappers share no base class. Each holds a batch of as many environments.
    count, held = getattr(layer, "num_envs", None), getattr(layer, "__dict__", {}).values()
    for each in (each for each in held if count and callable(getattr(type(each), "step", None))):
        base = getattr(each, "unwrapped", each)
        takes_actions = any(
            hasattr(base, name) for name in ("single_action_space", "action_space", "num_actions")
        )
        if takes_actions and getattr(base, "num_envs", None) == count:
            return each
    return None


def patch(undo: ExitStack, owner: Any, name: str, value: Any) -> None:
    """Set an attribute of a user's object until `undo` is closed."""
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def time_limit(env: _Env) -> int | None:
    limits = [each._max_episode_steps for each in layers_of(env) if isinstance(each, wrappers.TimeLimit)]
    if isinstance(env.unwrapped, SafetyGymnasiumEnv):  # its TimeLimit is in the other process
        limits.append(env.unwrapped.horizon)
    return min(limits, default=None)


def refuse_running_statistics(env: Any) -> None:
    for each in layers_of(env):
        is_stable_baselines = hasattr(type(each), "normalize_obs") and (each.norm_obs or each.norm_reward)
        if (
            each.update_running_mean
            if isinstance(each, _NORMALISERS)
            else is_stable_baselines and each.training
        ):
            raise InputError(
                f"The environment is wrapped in {type(each).__name__}, whose statistics are not saved with "
                "the run, so the policy would act differently later. Remove it: safe_po scales observations "
                "and rewards itself."
            )


class CostAudit:
    """Catches a wrapper that takes several inner steps, and passes on the cost of only one of them."""

    def __init__(
        self, env: Any, keys: Sequence[str], undo: ExitStack, read: Callable[[Any, str], float | None]
    ) -> None:
        """`read` finds a key's cost in what a step returned, or None."""
        self._keys, self._layers, self._recorders = keys, layers_of(env), list[_Recorder]()
        for layer in self._layers:
            method = "step_wait" if hasattr(type(layer), "step_wait") else "step"
            self._recorders.append(_Recorder(getattr(layer, method), keys, read))
            patch(undo, layer, method, self._recorders[-1])

    @classmethod
    def of(
        cls,
        env: Any,
        keys: Sequence[str],
        undo: ExitStack,
        read: Callable[[Any, str], float | None] | None = None,
    ) -> "CostAudit | None":
        """None where no wrapper could drop a cost."""
        if not keys or all(type(each) in _STEP_ONCE for each in layers_of(env)[:-1]):
            return None
        return cls(env, keys, undo, read or _read_single)

    @property
    def added_by_wrappers(self) -> set[str]:
        """The keys that the innermost environment has never given."""
        return set(self._keys) - self._recorders[-1].given

    def clear(self) -> None:
        for recorder in self._recorders:
            recorder.costs.clear()

    def check(self) -> None:
        """Of the steps since the last call."""
        for wrapper, outer, inner in zip(self._layers, self._recorders, self._recorders[1:], strict=False):
            for column, key in enumerate(self._keys if len(inner.costs) > len(outer.costs) > 0 else ()):
                given, taken = ([float(costs[column]) for costs in each.costs] for each in (outer, inner))
                is_of_one = given[-1] == taken[-1] or given[0] == taken[0]
                if is_of_one and sum(taken) - sum(given) > 1e-6 * abs(sum(taken)):
                    self.clear()
                    raise InputError(
                        f"{type(wrapper).__name__} took {len(taken)} steps whose info[{key!r}] came to "
                        f"{sum(taken):g}, and passed on {sum(given):g}. Remove that wrapper and give "
                        "--action-repeat, or use one that adds up the cost as it does the reward."
                    )
        self.clear()


def _read_single(result: Any, key: str) -> float | None:
    info = five_values(result)[4]
    return float(numbers_in(info[key]).sum()) if key in info else None


class _Recorder:
    def __init__(
        self, step: Callable[..., Any], keys: Sequence[str], read: Callable[[Any, str], float | None]
    ) -> None:
        self._step, self._keys, self._read = step, keys, read
        self.costs, self.given = list[list[float]](), set[str]()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        result = self._step(*arguments, **keywords)
        with suppress(ValueError):  # the adapter says what is wrong with a step of another form
            costs = {key: cost for key in self._keys if (cost := self._read(result, key)) is not None}
            self.costs.append([costs.get(key, 0.0) for key in self._keys])
            self.given.update(costs)
        return result
