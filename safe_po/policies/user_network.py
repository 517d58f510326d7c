"""A user's own torch module as the policy's network."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array
from safe_po.policies.scaling import Scaling
from safe_po.system import references
from safe_po.system.errors import InputError, user_code_error
from safe_po.system.threads import one_torch_thread

_PREFIX = "network."
_TRIAL_ROWS = 5
NOT_FINITE = "The network gave NaN or infinity for finite observations. Make it give numbers."
_CALL = "It must map float32 observations [N, inputs] to one tensor [N, features]"


@dataclass
class UserNetwork:
    """A snapshot. Each process builds its own module, since many cannot be copied or pickled."""

    source: Any
    outputs: int
    weights: dict[str, Array]
    scaling: Scaling

    @cached_property
    def module(self) -> nn.Module:
        return self.fresh_module()

    def fresh_module(self) -> nn.Module:
        module = build(self.source, len(self.scaling.mean), self.outputs, seed=0).to(self._dtype)
        load_weights(
            module, {name.removeprefix(_PREFIX): torch.tensor(array) for name, array in self.weights.items()}
        )
        return module

    @cached_property
    def _dtype(self) -> torch.dtype:
        is_double = any(array.dtype == np.float64 for array in self.weights.values())
        return torch.float64 if is_double else torch.float32

    def __reduce__(self) -> tuple[Any, ...]:
        return UserNetwork, (self.source, self.outputs, self.weights, self.scaling)

    def __call__(self, obs: Array, places: Sequence[int] | Array | None, count: int) -> Array:
        if places is None:
            places, count = range(len(obs)), len(obs)
        # Always at full size, since a float32 product gives a row other bits in a batch of another shape.
        padded = np.zeros((count, obs.shape[1]))
        padded[places] = self.scaling(obs)
        with torch.no_grad(), one_torch_thread():
            outputs = forward(self.module, torch.from_numpy(padded).to(self._dtype)).numpy()[places]
        if not np.isfinite(outputs).all():
            raise InputError(NOT_FINITE)
        return outputs

    def arrays(self) -> dict[str, Array]:
        return self.weights


def resolve(source: Any) -> Any:
    return references.load(source) if isinstance(source, str) else source


def build(source: Any, inputs: int, outputs: int, seed: int) -> nn.Module:
    """The module that `source` gives, followed by a linear layer unless it has `outputs` features already."""
    with seeded(seed), one_torch_thread():
        # Evaluation mode throughout: dropout and batch statistics would move the policy between updates.
        module = make(source, inputs, outputs).cpu().float().eval()
        features = forward(module, trial_inputs(inputs))
    if not (isinstance(features, Tensor) and features.ndim == 2 and len(features) == _TRIAL_ROWS):
        given = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise InputError(f"The network gave {given} for an input of shape {(_TRIAL_ROWS, inputs)}. {_CALL}.")
    if features.shape[1] == outputs:
        return module
    last = nn.utils.skip_init(nn.Linear, features.shape[1], outputs)
    for parameter in last.parameters():
        nn.init.zeros_(parameter)
    return nn.Sequential(module, last).eval()


def load_weights(module: nn.Module, weights: dict[str, Tensor]) -> None:
    try:
        module.load_state_dict(weights)
    except RuntimeError as error:
        reason = " ".join(str(error).split())
        raise InputError(f"The weights do not fit this network. Pass the one trained. {reason}") from None


def make(source: Any, inputs: int, outputs: int) -> nn.Module:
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


def forward(module: nn.Module, obs: Tensor) -> Any:
    try:
        return module(obs)
    except (Exception, SystemExit) as error:
        raise user_code_error(f"The network, given {tuple(obs.shape)},", error, _CALL) from error


def trial_inputs(inputs: int) -> Tensor:
    return torch.randn(_TRIAL_ROWS, inputs, generator=torch.Generator().manual_seed(0))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
