"""Learning from a rollout: rescale, estimate, update the policy, fit the critics."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from safe_po.acting.actor import Actor
from safe_po.acting.scaling import Scaling
from safe_po.algos import BUILDERS
from safe_po.algos.batch import Batch, build_batch, estimate_advantages, minibatches
from safe_po.algos.user_algorithm import UserAlgorithm
from safe_po.nets.critics import Critics
from safe_po.nets.first_layer import absorb, ignore_constant_features
from safe_po.nets.flat import flat_parameters, to_numpy
from safe_po.ops import Array
from safe_po.ops.moments import Moments
from safe_po.planning.plan import Plan
from safe_po.rollout.collector import Rollout
from safe_po.system.errors import InputError, SafePOError
from safe_po.training.trainee import Trainee


class Estimate(NamedTuple):
    batch: Batch
    inputs: Tensor  # the critics'
    values: Array  # what they gave
    targets: Array  # what they should have given
    taken: Tensor | None  # for Q critics, the mix that picks the actions taken


class Learner:
    def __init__(self, plan: Plan) -> None:
        self._plan, settings = plan, plan.learning
        self.device = _usable_device(plan.run.device)
        inputs = plan.problem.facts.observations.size
        generator = torch.Generator().manual_seed(plan.run.seed)
        self._dtype = torch.float64 if settings.float64 else torch.float32
        self._trainee = Trainee(plan, generator, self.device, self._dtype)
        self.policy = self._trainee.module
        outputs = plan.problem.facts.head.layout.size if settings.critic == "q" else 1
        self.critics = Critics(
            inputs, settings.hidden, 1 + len(plan.enforced), generator, self.device, self._dtype, outputs
        )
        self._algorithm = (
            UserAlgorithm(plan.algo.own, self.policy, plan.algorithm)
            if plan.algo.own
            else BUILDERS[plan.algo.name](self.policy, plan.algorithm)
        )
        self._columns = [0, *(1 + plan.problem.costs.index(constraint) for constraint in plan.enforced)]
        self._scaling = Scaling.identity(inputs)  # the critics always take the running one
        self._moments: Moments | None = None
        self._horizon = plan.problem.facts.horizon
        self._largest_step_costs = np.zeros(len(plan.enforced))

    def actor(self) -> Actor:
        return self._trainee.actor()

    def learn(self, rollout: Rollout, progress: float, rng: np.random.Generator) -> dict[str, float]:
        settings = self._plan.learning
        self.rescale(rollout.obs)
        batch, inputs, values, targets, taken = self.estimate(rollout, progress, rng)
        passes = [
            minibatches(len(inputs), settings.critic_minibatch, rng) for _ in range(settings.critic_epochs)
        ]
        # The critics and the policy share nothing that changes, and the workers' cores are idle meanwhile.
        with ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            fitting = pool.submit(
                self.critics.fit, inputs, targets, chain(*passes), settings.critic_lr, taken
            )
            metrics = self._algorithm.update(batch)
            with torch.no_grad():
                new = self.policy(batch.obs)
                predicted = to_numpy(batch.changes(new))[1:] * batch.units
                metrics |= {"kl": batch.kl(new).item(), "entropy": new.entropy().mean().item()}
            fitting.result()
        if not np.isfinite(flat_parameters(self.policy)).all():
            raise SafePOError("An update made the policy's weights NaN. Lower --lr, or rescale the rewards.")
        self._trainee.after_update(self._scaling, progress)
        if settings.final_log_std is not None:
            self._trainee.lower_noise(settings.final_log_std, progress, rollout.steps / self._plan.run.steps)
        variance = targets.var(axis=0)
        explained = 1 - (targets - values).var(axis=0) / np.where(variance > 0, variance, np.nan)
        metrics["explained_variance"] = explained[0]
        for name, change, share in zip(batch.names, predicted, explained[1:], strict=True):
            metrics |= {f"explained_variance.{name}": share, f"predicted_change.{name}": change}
        return metrics

    def rescale(self, obs: Array) -> None:
        """Merge `obs` into the running scaling. First layers absorb the change, so no output moves."""
        weight, bias = self.critics.weights[0][..., :-1], self.critics.biases[0]
        before, priming = self._scaling, self._moments is None
        self._moments = self._moments.merged(Moments.of(obs)) if self._moments else Moments.of(obs)
        self._scaling = Scaling.of(self._moments)
        if priming:
            ignore_constant_features(weight, self._moments)
        else:
            absorb(weight, bias, before, self._scaling)
        self._trainee.before_update(self._moments, self._scaling)

    def estimate(self, rollout: Rollout, progress: float, rng: np.random.Generator) -> Estimate:
        settings, constraints = self._plan.learning, self._plan.enforced
        rollout = replace(rollout, signals=rollout.signals[:, self._columns])
        self._horizon = self._horizon or int(rollout.lengths.max())
        self._largest_step_costs = np.maximum(self._largest_step_costs, np.abs(rollout.signals[:, 1:]).max(0))
        obs, old = self._policy_on(rollout.obs)
        scaled = obs if self._trainee.scaling is self._scaling else self._tensor(self._scaling(rollout.obs))
        inputs = Critics.inputs(scaled, rollout.t / self._horizon)
        final_inputs = Critics.inputs(
            self._tensor(self._scaling(rollout.final_obs)), rollout.lengths / self._horizon
        )
        chances = final_chances = taken = action_values = None
        if settings.critic == "q":
            choices = len(old.counts)
            chances = old.log_probs.exp() / choices
            final_chances = self._policy_on(rollout.final_obs)[1].log_probs.exp() / choices
            taken = old.one_hot(torch.from_numpy(rollout.samples).to(self.device)) / choices
            action_values = self.critics.values(inputs, taken)
        values, final_values = (
            self.critics.values(inputs, chances),
            self.critics.values(final_inputs, final_chances),
        )
        advantages = estimate_advantages(
            rollout,
            values,
            final_values[:, 0],
            settings.gamma,
            settings.gae_lambda,
            constraints,
            action_values,
        )
        batch = build_batch(
            rollout, obs, old, advantages, constraints, self._largest_step_costs, progress, rng
        )
        given = values if action_values is None else action_values
        return Estimate(batch, inputs, given, values + advantages, taken)

    def state_dict(self) -> dict[str, Any]:
        assert self._moments
        return {
            "policy": self._trainee.state_dict(),
            "critics": self.critics.state_dict(),
            "algorithm": self._algorithm.state_dict(),
            "moments": vars(self._moments),
            "horizon": self._horizon,
            "largest_step_costs": self._largest_step_costs,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._trainee.load_state_dict(state["policy"])
        self.critics.load_state_dict(state["critics"])
        self._algorithm.load_state_dict(state["algorithm"])
        self._moments = Moments(**state["moments"])
        self._scaling = Scaling.of(self._moments)
        self._horizon, self._largest_step_costs = state["horizon"], state["largest_step_costs"]

    def _policy_on(self, raw_obs: Array) -> tuple[Tensor, Any]:
        obs = self._tensor(self._trainee.scaling(raw_obs))
        with torch.no_grad():
            return obs, self.policy(obs).detach()

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device, self._dtype)


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"--device {name} cannot be used here: {reason}. Use --device cpu.") from error
    return torch.device(name)
