"""A user's own torch module as the policy's network."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.nets.actor import Network
from safe_po.nets.flat import trainable
from safe_po.nets.scaling import Scaling
from safe_po.ops import Array
from safe_po.system import references
from safe_po.system.errors import InputError, user_code_error
from safe_po.system.threads import one_torch_thread

MAX_PARAMETERS = 10_000_000
_PREFIX = "network."
_TRIAL_ROWS = 5
_NOT_FINITE = "The network gave NaN or infinity for finite observations. Make it give numbers."
_CALL = "It must map float32 observations [N, inputs] to one tensor [N, features]"


@dataclass
class OwnNetwork:
    """A snapshot. Each process builds its own module, since many cannot be copied or pickled."""

    source: Any
    outputs: int
    weights: dict[str, Array]
    scaling: Scaling

    @classmethod
    def of(cls, module: nn.Module, source: Any, outputs: int, scaling: Scaling) -> "OwnNetwork":
        weights = {
            _PREFIX + name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()
        }
        return cls(source, outputs, weights, scaling)

    @cached_property
    def module(self) -> nn.Module:
        return self.fresh_module()

    def fresh_module(self) -> nn.Module:
        module = build(self.source, len(self.scaling.mean), self.outputs, seed=0).to(self._dtype)
        _load(
            module, {name.removeprefix(_PREFIX): torch.tensor(array) for name, array in self.weights.items()}
        )
        return module

    @cached_property
    def _dtype(self) -> torch.dtype:
        is_double = any(array.dtype == np.float64 for array in self.weights.values())
        return torch.float64 if is_double else torch.float32

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnNetwork, (self.source, self.outputs, self.weights, self.scaling)

    def __call__(self, obs: Array, places: Sequence[int], count: int) -> Array:
        # Always at full size, since a float32 product gives a row other bits in a batch of another shape.
        padded = np.zeros((count, obs.shape[1]))
        padded[places] = self.scaling(obs)
        with torch.no_grad(), one_torch_thread():
            outputs = _forward(self.module, torch.from_numpy(padded).to(self._dtype)).numpy()[places]
        if not np.isfinite(outputs).all():
            raise InputError(_NOT_FINITE)
        return outputs

    def arrays(self) -> dict[str, Array]:
        return self.weights


def resolve(source: Any) -> Any:
    return references.load(source) if isinstance(source, str) else source


def build(source: Any, inputs: int, outputs: int, seed: int) -> nn.Module:
    """The module that `source` gives, followed by a linear layer unless it has `outputs` features already."""
    with _seeded(seed), one_torch_thread():
        # Evaluation mode throughout: dropout and batch statistics would move the policy between updates.
        module = _make(source, inputs, outputs).cpu().float().eval()
        features = _forward(module, _trial(inputs))
    if not (isinstance(features, Tensor) and features.ndim == 2 and len(features) == _TRIAL_ROWS):
        given = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise InputError(f"The network gave {given} for an input of shape {(_TRIAL_ROWS, inputs)}. {_CALL}.")
    if features.shape[1] == outputs:
        return module
    last = nn.utils.skip_init(nn.Linear, features.shape[1], outputs)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(module, last).eval()


def require_trainable(source: Any, inputs: int, outputs: int, seed: int) -> None:
    """Refuse a network that would differ between the workers, the update and a reloaded policy."""
    declared = 0
    with suppress(InputError), _seeded(seed), torch.device("meta"):  # counted before any memory is taken
        declared = sum(parameter.numel() for parameter in _make(source, inputs, outputs).parameters())
    if declared > MAX_PARAMETERS:
        raise InputError(f"The network has {declared:,} parameters, and may have 1 to {MAX_PARAMETERS:,}.")
    module, twin = (build(source, inputs, outputs, seed + shift) for shift in (0, 1))
    if not 0 < sum(parameter.numel() for parameter in trainable(module)) <= MAX_PARAMETERS:
        raise InputError(f"The network must have 1 to {MAX_PARAMETERS:,} parameters that require a gradient.")
    if set(trainable(module)) & set(trainable(twin)):
        raise InputError("The network's factory gives the same layers each time. Pass the module itself.")
    obs = _trial(inputs)
    with _seeded(seed), torch.no_grad():
        for parameter in trainable(module):  # a zero layer would hide what comes before it
            parameter.add_(0.01 * torch.randn_like(parameter))
        _load(twin, module.state_dict())
        first, again, alone = (_forward(module, rows) for rows in (obs, obs, obs[:1]))
        reloaded = _forward(twin, obs)
    if not first.isfinite().all():
        raise InputError(_NOT_FINITE)
    if not torch.equal(first, again):
        raise InputError("The network gives two answers to one input. Remove its randomness and its memory.")
    if alone.shape != first[:1].shape or (alone - first[:1]).abs().max() > 1e-3 * first.abs().max():
        raise InputError("The network's answer for a row depends on the batch. Treat each row on its own.")
    if not torch.equal(first, reloaded):
        raise InputError(
            "The network has random values outside its state_dict, so it could not be reloaded. "
            "Keep them as parameters, or with register_buffer."
        )


def restore(source: Any, stored: Network, outputs: int) -> OwnNetwork:
    network = OwnNetwork(resolve(source), outputs, stored.arrays(), stored.scaling)
    network.module  # noqa: B018  (so that a wrong network is refused now)
    return network


def _load(module: nn.Module, weights: dict[str, Tensor]) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"The weights do not fit this network. Pass the one trained. {reason}") from None


def _make(source: Any, inputs: int, outputs: int) -> nn.Module:
    try:
        if isinstance(source, nn.Module):
            return deepcopy(source)
        required = [
            parameter
            for parameter in inspect.signature(source).parameters.values()
            if parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        ]
        module = source(*(inputs, outputs)[: len(required)])
    except (Exception, SystemExit) as error:
        remedy = "Give a torch.nn.Module, or a function of (inputs, outputs) that makes one"
        raise user_code_error("Making the network", error, remedy) from error
    if not isinstance(module, nn.Module):
        raise InputError(f"The network's factory must return a torch.nn.Module, not {module!r}.")
    return module


def _forward(module: nn.Module, obs: Tensor) -> Any:
    try:
        return module(obs)
    except (Exception, SystemExit) as error:
        raise user_code_error(f"The network, given {tuple(obs.shape)},", error, _CALL) from error


def _trial(inputs: int) -> Tensor:
    return torch.randn(_TRIAL_ROWS, inputs, generator=torch.Generator().manual_seed(0))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
