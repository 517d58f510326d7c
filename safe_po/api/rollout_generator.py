"""Rollouts and batches outside a run, to study an estimator or to try an update by hand."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from safe_po.algos.batch import Batch, build_batch, estimate_advantages
from safe_po.environments.probe import probe
from safe_po.environments.problem import Problem
from safe_po.environments.spec import EnvSpec
from safe_po.ops import Array
from safe_po.planning.policy_state import require_costs
from safe_po.planning.resolver import Resolver
from safe_po.planning.sizes import require_num_envs
from safe_po.policies.actor import Actor
from safe_po.policies.categorical import CategoricalPolicy
from safe_po.policies.flat import snapshot, trainable
from safe_po.policies.gaussian import GaussianPolicy
from safe_po.policies.heads import Continuous
from safe_po.policies.mlp import is_plain_mlp
from safe_po.policies.policy import Policy
from safe_po.policies.scaling import Scaling
from safe_po.policies.squashed import SquashedGaussianPolicy
from safe_po.rollout.request import Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.rollout.workers import open_workers, worker_count
from safe_po.settings.common import LearningSettings, RunSettings
from safe_po.settings.constraints import Constraint
from safe_po.settings.fields import build
from safe_po.system.errors import InputError

TorchPolicy = GaussianPolicy | CategoricalPolicy


class RolloutGenerator:
    """Plays whole episodes in `num_envs` environments. Use it in a `with` block, which stops its workers.

    A torch policy is given flat, unscaled observations: it has `inputs` inputs and `outputs` outputs.
    """

    def __init__(
        self,
        env: Any,
        *,
        constraints: Sequence[Constraint] | None = None,
        env_arg: Any = None,
        max_episode_steps: int | None = None,
        num_envs: int | None = None,
        workers: int | None = None,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        action_masks: bool = False,
    ) -> None:
        """`num_envs` is 16 by default.

        With `action_masks` the environment's are obeyed, and a torch policy must be `masked`.
        """
        given = {"env_arg": env_arg, "constraints": constraints, "max_episode_steps": max_episode_steps}
        given |= {"workers": workers, "gamma": gamma, "gae_lambda": gae_lambda}
        resolver = Resolver(given | {"num_envs": num_envs})
        run, self._learning = resolver.build(RunSettings), resolver.build(LearningSettings)
        spec = EnvSpec.of(env, resolver.env_arguments(), run.max_episode_steps)
        spec = replace(spec, obeys_masks=action_masks)
        facts, self._costs = probe(
            spec, self._learning.num_envs, lambda found, sizes: resolver.costs(found.own_constraints, sizes)
        )
        self._facts = facts
        resolver.add_defaults({"num_envs": facts.num_envs or self._learning.num_envs})
        self._learning = resolver.build(LearningSettings)
        require_num_envs(self._learning.num_envs, facts)
        for cost in (cost for cost in self._costs if cost.chance or cost.tail):
            raise InputError(
                f"A RolloutGenerator bounds only means. Leave out the chance or tail of {cost.name!r}."
            )
        self.inputs, self.outputs = facts.observations.size, facts.head.layout.size
        self.names = tuple(cost.name for cost in self._costs)
        problem = Problem(env=spec, facts=facts, costs=self._costs, metrics=())
        num_envs, self._stack = self._learning.num_envs, ExitStack()
        self._collect = self._stack.enter_context(
            open_workers(problem, num_envs, worker_count(run.workers, num_envs, facts))
        )

    def collect(
        self, policy: Policy | TorchPolicy, steps: int = 1, *, seed: int = 0, deterministic: bool = False
    ) -> Rollout:
        """About `steps` steps, and at least an episode per environment. Workers never change the result."""
        run, num_envs = build(RunSettings, {"steps": steps, "seed": seed}), self._learning.num_envs
        stream = (run.seed, Stream.TRAINING, 0)
        return self._collect(
            Request(self._actor(policy), stream, num_envs, run.steps / num_envs, None, deterministic)
        )

    def batch(
        self, rollout: Rollout, policy: TorchPolicy, values: Array | None = None, *, seed: int = 0
    ) -> Batch:
        """The batch of the constraints that have a limit, from what `policy` played.

        `values` [N, 1 + K] is the baseline for the reward and each cost, or zero. Nothing bootstraps.
        """
        if values is not None and np.shape(values) != rollout.signals.shape:
            raise InputError(f"values must be of shape {rollout.signals.shape}, not {np.shape(values)}.")
        baseline = np.zeros_like(rollout.signals) if values is None else np.asarray(values, np.float64)
        final_values = np.zeros((len(rollout.lengths), baseline.shape[1]))
        advantages = estimate_advantages(rollout, baseline, final_values, self._learning, self._costs)
        limited = [cost for cost in self._costs if cost.limit is not None]
        columns = [0, *(1 + self._costs.index(cost) for cost in limited)]
        rollout = replace(rollout, signals=rollout.signals[:, columns])
        obs = torch.from_numpy(np.hstack((rollout.obs, rollout.masks))).to(trainable(policy)[0])
        largest, rng = np.abs(rollout.signals[:, 1:]).max(axis=0), np.random.default_rng(seed)
        return build_batch(rollout, policy, obs, advantages[:, columns], limited, largest, 0.0, rng)

    def close(self) -> None:
        self._stack.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)

    def _actor(self, policy: Policy | TorchPolicy) -> Actor:
        facts, head = self._facts, self._facts.head
        if isinstance(policy, Policy):
            if policy._shield:
                raise InputError("A RolloutGenerator applies no shield. Load the policy with shield='none'.")
            facts.require_fit(policy._actor)
            require_costs(policy._actor.memory, self.names)
            return policy._actor
        if isinstance(head, Continuous):
            wanted = f"GaussianPolicy(network, {self.outputs})"
            fits = isinstance(policy, GaussianPolicy) and len(policy.log_std) == self.outputs
            head = Continuous(head.low, head.high, squashed=isinstance(policy, SquashedGaussianPolicy))
        else:
            wanted = (
                f"CategoricalPolicy(network, {list(head.layout.counts)}{', masked=True' * facts.has_masks})"
            )
            fits = isinstance(policy, CategoricalPolicy) and (policy.counts, policy.masked) == (
                head.layout.counts,
                facts.has_masks,
            )
        if not (fits and self._maps_inputs_to_outputs(policy)):
            raise InputError(
                f"{facts.name} takes a safe_po.Policy, or a {wanted} whose network maps {self.inputs} "
                f"inputs to {self.outputs} outputs."
            )
        source = None if is_plain_mlp(policy.network) else policy.network
        return snapshot(
            policy, partial(Actor, facts.observations, head=head), source, Scaling.identity(self.inputs)
        )

    def _maps_inputs_to_outputs(self, policy: TorchPolicy) -> bool:
        try:
            with torch.no_grad():
                outputs = policy.network(trainable(policy)[0].new_zeros(2, self.inputs))
        except RuntimeError:
            return False
        return outputs.shape == (2, self.outputs)
