"""A module's trainable parameters and gradients as flat vectors."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array


def trainable(module: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters() if parameter.requires_grad]


def to_numpy(tensor: Tensor) -> Array:
    return tensor.detach().cpu().numpy().astype(np.float64)


def flat_parameters(module: nn.Module) -> Array:
    return to_numpy(flatten(trainable(module)))


def set_flat_parameters(module: nn.Module, vector: Array) -> None:
    parameters = trainable(module)
    pieces = torch.from_numpy(vector).split([parameter.numel() for parameter in parameters])
    with torch.no_grad():
        for parameter, piece in zip(parameters, pieces, strict=True):
            parameter.copy_(piece.view_as(parameter))


@contextmanager
def as_one_vector(parameters: list[nn.Parameter]) -> Iterator[Tensor]:
    """Meanwhile, the parameters are pieces of the vector given, so that one operation moves them all."""
    flat = flatten(parameters).detach()
    nn.utils.vector_to_parameters(flat, parameters)
    try:
        yield flat
    finally:
        for parameter in parameters:  # shared memory would be stored or pickled once for each piece
            parameter.data = parameter.data.clone()


def flat_gradient(scalar: Tensor, module: nn.Module) -> Array:
    """The gradient of `scalar`, zero for unused parameters. The graph is kept, for further gradients."""
    parameters = trainable(module)
    return to_numpy(
        flatten(torch.autograd.grad(scalar, parameters, retain_graph=True, materialize_grads=True))
    )


def flatten(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])
