"""Recording a simulator's steps on its device, and giving them out again on the host."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from safe_po.environments import stack
from safe_po.environments.infos import FINAL_INFO, FINAL_OBS, per_env
from safe_po.environments.simulators.base import Ending, Result, Simulator
from safe_po.ops import Array
from safe_po.settings.constraints import OWN_COST

_Reader = Callable[[Any], Any]


class Tape:
    """While it holds steps, it stands in for every method by which the simulator is stepped or read."""

    def __init__(
        self, simulator: Simulator, readers: Sequence[_Reader], keys: Collection[str], undo: ExitStack
    ) -> None:
        self._simulator, self._readers, self._patches = simulator, readers, undo.enter_context(ExitStack())
        self._keys = {mark + key for key in (*keys, *FINAL_OBS, FINAL_INFO, OWN_COST) for mark in ("", "_")}
        self.steps: deque[dict[str, Any]] = deque()
        self._now: dict[str, Any] = {}  # what the simulator showed at the moment that is being given out

    def record(
        self, act: Callable[[int, Tensor], tuple[Tensor, Any]], obs: Tensor, in_play: Array, count: int
    ) -> None:
        """`act` gives a step's samples and its actions."""
        simulator, steps, is_whole = self._simulator, list[dict[str, Any]](), in_play.copy()

        def at_hook(ending: Ending) -> None:
            seen = ending._replace(obs=simulator.policy_part(ending.obs), info=self._needed(ending.info))
            endings.append(_copied({"ending": list(seen), "costs": self._costs()}))
            is_whole[ending.rows] = True

        for number in range(count):
            (samples, actions), endings = act(number, obs), list[Any]()
            simulator.is_learning[:], simulator.before_reset = is_whole, at_hook
            try:
                after, *signals, info = simulator.step(actions)
            finally:
                simulator.before_reset = None
            result = _copied([simulator.policy_part(after), *signals, self._needed(info)])
            steps.append(step := {"samples": samples, "result": result, "endings": endings})
            if number == count - 1:  # the simulator itself shows the rest of this step
                break
            unwrapped = simulator.policy_part(simulator.unwrapped_obs()) if endings else None
            step |= _copied({"costs": self._costs(), "clock": simulator.elapsed(), "unwrapped": unwrapped})
            obs = torch.as_tensor(result[0], device=obs.device)
            if simulator.mode is AutoresetMode.DISABLED and (ended := self._ended(*result[2:4])).any():
                fresh = _copied(simulator.policy_part(simulator.reset_some(ended)))
                step["reset"], is_whole[ended] = {"obs": fresh, "clock": _copied(simulator.elapsed())}, True
                chosen = torch.tensor(ended, device=obs.device).reshape(-1, *[1] * (obs.ndim - 1))
                obs = torch.where(chosen, torch.as_tensor(fresh, device=obs.device), obs)
        self.steps.extend(_on_host(steps))
        stand_ins = {"step": self._step, "reset_some": self._reset_some, "read": self._read}
        stand_ins |= {"elapsed": lambda: self._now["clock"], "unwrapped_obs": lambda: self._now["unwrapped"]}
        for name, method in stand_ins.items():
            stack.patch(self._patches, simulator, name, method)

    def _step(self, actions: Array) -> Result:
        step = self.steps.popleft()
        for self._now in step["endings"]:
            if self._simulator.before_reset:
                self._simulator.before_reset(Ending(*self._now["ending"]))
        self._now = step
        if not self.steps:
            self._patches.close()
        return tuple(step["result"])

    def _reset_some(self, mask: Array) -> Any:
        self._now = self._now["reset"]
        return self._now["obs"]

    def _read(self, reader: _Reader) -> Any:
        if isinstance(value := self._now["costs"][self._readers.index(reader)], Exception):
            raise value
        return value

    def _costs(self) -> list[Any]:
        """A cost's error waits for its step's turn, when the message can say where it arose."""
        values = []
        for reader in self._readers:
            try:
                values.append(self._simulator.read(reader))
            except Exception as error:
                values.append(error)
        return values

    def _ended(self, *flags: Any) -> Array:
        """This waits for the device. A library that resets by indices cannot do without that."""
        return np.any([per_env("flags", each, self._simulator.count) for each in flags], axis=0)

    def _needed(self, info: Any) -> Any:
        return (
            {key: info[key] for key in self._keys & set(info.keys())} if isinstance(info, Mapping) else info
        )


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _mapped(part, change) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(part, change) for part in value)
    return change(value)


def _copied(value: Any) -> Any:
    """Simulators write over their arrays at the next step. Those of JAX come in through DLPack."""

    def copy(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return leaf.copy()
        if isinstance(leaf, Tensor):
            return leaf.detach().clone()
        return from_dlpack(leaf).clone() if hasattr(leaf, "__dlpack__") else leaf

    return _mapped(value, copy)


def _on_host(value: Any) -> Any:
    """Every tensor as a NumPy array, by one transfer for each dtype."""
    groups: dict[Any, list[Tensor]] = defaultdict(list)
    _mapped(
        value, lambda leaf: groups[leaf.dtype, leaf.device].append(leaf) if isinstance(leaf, Tensor) else None
    )
    arrays = {}
    for tensors in groups.values():
        flat, ends = (
            torch.cat([each.ravel() for each in tensors]),
            np.cumsum([each.numel() for each in tensors]),
        )
        for tensor, part in zip(tensors, np.split(flat.cpu().numpy(), ends[:-1]), strict=True):
            arrays[id(tensor)] = part.reshape(tensor.shape)
    return _mapped(value, lambda leaf: arrays[id(leaf)] if isinstance(leaf, Tensor) else leaf)
