"""Playing a simulator of tensors on its own device, with no wait for the host at each step.

The policy and the simulator run ahead for a whole rollout, while a tape records each step. The collector then
takes those steps from the tape, so it checks and counts them as it does any others.
"""

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from safe_po.environments.simulators.envs import SimulatorEnvs
from safe_po.ops import Array
from safe_po.policies.actor import Layers, Places
from safe_po.policies.heads import Continuous
from safe_po.rollout.player import Moves, Player
from safe_po.rollout.tape import Tape


class DeviceLayers:
    """The built-in network and its scaling, in torch."""

    def __init__(self, network: Layers, device: str) -> None:
        self.scaling, self.arrays, self._device = network.scaling, network.arrays, device
        self._mean, self._std = map(self.tensor, (self.scaling.mean, self.scaling.std))
        self._layers = [(self.tensor(weight), self.tensor(bias)) for weight, bias in network.layers]

    def __call__(self, obs: Array, places: Places, count: int) -> Array:
        return self.outputs(self.tensor(obs)).cpu().numpy()

    def outputs(self, obs: Tensor) -> Tensor:
        hidden = ((obs - self._mean) / self._std).to(self._layers[0][0])
        for depth, (weight, bias) in enumerate(self._layers):
            hidden = torch.addmm(bias, hidden.tanh_() if depth else hidden, weight)
        return hidden

    def tensor(self, array: Array) -> Tensor:
        return torch.tensor(array, device=self._device)


def with_network_on(player: Player, device: str) -> Player:
    """The same player, whose network runs on the device if torch can use that."""
    if not (
        isinstance(network := player.actor.network, Layers) and (device == "cpu" or torch.cuda.is_available())
    ):
        return player
    return replace(player, actor=replace(player.actor, network=DeviceLayers(network, device)))


class AheadPlayer:
    def __init__(
        self,
        player: Player,
        envs: SimulatorEnvs,
        readers: Sequence[Callable[[Any], Any]],
        keys: Collection[str],
        quota: float,
        undo: ExitStack,
    ) -> None:
        """`readers` are the costs of the simulator, and `keys` are all that is read from its info."""
        network, head = player.actor.network, player.actor.head
        assert isinstance(network, DeviceLayers) and isinstance(head, Continuous)
        self._player, self._envs, self._network, self._head, self.rngs = (
            player,
            envs,
            network,
            head,
            player.rngs,
        )
        self._tape, self._left = Tape(envs.simulator, readers, keys, undo), quota * envs.count
        self._scale = list(map(network.tensor, (head.centre, head.half_range, head.low, head.high)))

    def play(self, indices: Array, t: Array) -> Moves:
        if not self._tape.steps:
            self._run_ahead(math.ceil(self._left / self._envs.count))
        self._left -= len(indices)
        actions = self._head.actions(samples := self._tape.steps[0]["samples"][indices])
        return Moves(self._player.observed.obs[indices], samples, actions, self._envs.step(indices, actions))

    @torch.no_grad()
    def _run_ahead(self, steps: int) -> None:
        """The policy acts in every environment. The collector ignores those that are not in play."""
        (obs, in_play), everyone = self._envs.present(), np.arange(self._envs.count)
        noise = self._network.tensor(
            np.stack([self._player.noise.take(everyone) for _ in range(max(steps, 1))])
        )

        def act(step: int, obs: Tensor) -> tuple[Tensor, Tensor]:
            samples = self._network.outputs(obs.reshape(len(obs), -1)).add_(noise[step])
            centre, half_range, low, high = self._scale
            unit = (samples.tanh() if self._head.squashed else samples).reshape(-1, *low.shape)
            return samples, (centre + half_range * unit).to(low).clamp(low, high)

        self._tape.record(act, self._network.tensor(obs), in_play, len(noise))
