"""Proximal Policy Optimization with the clipped surrogate (Schulman et al., 2017)."""

import torch
from torch import nn

from safe_po.nets.flat import trainable
from safe_po.rollout.batch import Batch, minibatches
from safe_po.settings.algorithms import PPOSettings

_MAX_GRADIENT_NORM = 1.0


class PPO:
    def __init__(self, policy: nn.Module, settings: PPOSettings) -> None:
        self._policy, self._settings = policy, settings
        self._optimiser = torch.optim.Adam(trainable(policy), settings.lr, fused=True)

    def update(self, batch: Batch) -> dict[str, float]:
        policy, settings = self._policy, self._settings
        decay = settings.decay(batch.progress)
        self._optimiser.param_groups[0]["lr"] = settings.lr * decay
        epochs, kl = 0, 0.0
        while epochs < settings.epochs and kl <= settings.max_kl * decay:
            for rows in minibatches(len(batch.obs), settings.minibatch, batch.rng):
                log_prob = policy(batch.obs[rows]).log_prob(batch.actions[rows])
                ratio, advantages = torch.exp(log_prob - batch.old_log_prob[rows]), batch.advantages[rows]
                clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
                loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
                self._optimiser.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(trainable(policy), _MAX_GRADIENT_NORM, foreach=True)
                self._optimiser.step()
            with torch.no_grad():
                epochs, kl = epochs + 1, batch.kl(policy(batch.obs)).item()
        return {"epochs": epochs}
