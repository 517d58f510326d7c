"""Whether a user's network can be trained."""

from contextlib import suppress
from typing import Any

import torch

from safe_po.policies.flat import trainable
from safe_po.policies.user_network import NOT_FINITE, build, forward, load_weights, make, seeded, trial_inputs
from safe_po.system.errors import InputError

MAX_PARAMETERS = 10_000_000


def require_trainable(source: Any, inputs: int, outputs: int, seed: int) -> None:
    """Refuse a network that would differ between the workers, the update and a reloaded policy."""
    declared = 0
    with suppress(InputError), seeded(seed), torch.device("meta"):  # counted before any memory is taken
        declared = sum(parameter.numel() for parameter in make(source, inputs, outputs).parameters())
    if declared > MAX_PARAMETERS:
        raise InputError(f"The network has {declared:,} parameters, and may have 1 to {MAX_PARAMETERS:,}.")
    module, twin = (build(source, inputs, outputs, seed + shift) for shift in (0, 1))
    if not 0 < sum(parameter.numel() for parameter in trainable(module)) <= MAX_PARAMETERS:
        raise InputError(f"The network must have 1 to {MAX_PARAMETERS:,} parameters that require a gradient.")
    if set(trainable(module)) & set(trainable(twin)):
        raise InputError("The network's factory gives the same layers each time. Pass the module itself.")
    obs = trial_inputs(inputs)
    with seeded(seed), torch.no_grad():
        for parameter in trainable(module):  # a zero layer would hide what comes before it
            parameter.add_(0.01 * torch.randn_like(parameter))
        load_weights(twin, module.state_dict())
        first, again, alone = (forward(module, rows) for rows in (obs, obs, obs[:1]))
        reloaded = forward(twin, obs)
    if not first.isfinite().all():
        raise InputError(NOT_FINITE)
    if not torch.equal(first, again):
        raise InputError(
            "The network gave two different outputs for the same input. Remove its randomness and its memory."
        )
    if alone.shape != first[:1].shape or (alone - first[:1]).abs().max() > 1e-3 * first.abs().max():
        raise InputError(
            "The network's output for a row depends on the other rows of the batch. Treat each row on its "
            "own."
        )
    if not torch.equal(first, reloaded):
        raise InputError(
            "The network has random values outside its state_dict, so it could not be reloaded. "
            "Keep them as parameters, or with register_buffer."
        )
