"""From a plan to a learner: its first policy, its critics, its scaler and its algorithm."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from safe_po.acting import user_network
from safe_po.acting.actor import Actor, Layers
from safe_po.acting.heads import Discrete
from safe_po.acting.scaling import Layer, Scaler, Scaling, absorb
from safe_po.adaptive.features import spread_features
from safe_po.adaptive.rules import Rules
from safe_po.adaptive.targets import Targets
from safe_po.algos import BUILDERS
from safe_po.algos.user_algorithm import UserAlgorithm
from safe_po.nets.categorical import CategoricalPolicy
from safe_po.nets.critics import Critics
from safe_po.nets.gaussian import GaussianPolicy, SquashedGaussianPolicy
from safe_po.nets.mlp import linear_layers, mlp
from safe_po.nets.vetting import require_trainable
from safe_po.planning.plan import Plan
from safe_po.planning.sizes import runs_on, steps_drawn
from safe_po.settings.common import DEFAULT_LOG_STD
from safe_po.settings.constraints import CostSpec
from safe_po.settings.rules import FOR_ANY_ALGORITHM, OF_CONSTRAINTS
from safe_po.system.errors import InputError
from safe_po.training.decisions import Decisions
from safe_po.training.learner import Learner
from safe_po.training.life_table import LifeTable
from safe_po.training.reduction import Reductions
from safe_po.training.window import Window

_Policy = GaussianPolicy | CategoricalPolicy


def build_learner(plan: Plan) -> Learner:
    start, settings, facts, enforced = plan.start, plan.learning, plan.problem.facts, plan.enforced
    device, dtype = _usable_device(plan.run.device), torch.float64 if settings.float64 else torch.float32
    generator = torch.Generator().manual_seed(plan.run.seed)
    source = user_network.resolve(start.network)  # once, since its file may be edited during the run
    earlier = start.init._stored_policy.actor.with_network(source) if start.init else None
    inputs = start.memory.input_size(facts.observations.size, start.head)
    policy = _new_policy(plan, inputs, source, generator).to(dtype)
    if earlier:
        _take_over(policy, earlier, keep_noise=settings.log_std is None)
    policy.to(device, dtype)
    outputs = start.head.layout.size if settings.critic == "q" else 1
    shown = sum(plan.problem.critic_info.values())
    reductions = Reductions(plan.problem.costs, enforced, settings.batch_size, facts.horizon)
    discounts = [cost.discount for cost in reductions.costs]
    decisions = Decisions(start.memory.action_repeat, discounts, shown > 0, start.memory.horizon)
    by_column = {1 + k: decisions.cost(reductions.costs[k]) for k in map(plan.problem.costs.index, enforced)}
    critics = Critics(
        inputs + shown + reductions.added_inputs,
        settings.hidden,
        1 + len(enforced),
        generator,
        device,
        dtype,
        outputs,
    )
    if "features" in plan.rules.adapt:
        spread_features(critics.weights[0], critics.biases[0], generator)
    shielded = plan.problem.env.shield is not None
    build = partial(UserAlgorithm, plan.algo.own) if plan.algo.own else BUILDERS[plan.algo.name]
    return Learner(
        policy=policy,
        scaler=_scaler(
            policy if source is None else None, inputs, critics, start.scaling.fixed, start.earlier_scaling
        ),
        algorithm=build(policy, plan.algorithm),
        critics=critics,
        snapshot=partial(
            Actor.of,
            policy,
            facts.observations,
            start.head,
            source=source,
            memory=start.memory,
            shielded=shielded,
        ),
        reductions=reductions,
        decisions=decisions,
        rules=_rules(plan, policy),
        settings=decisions.settings(settings),
        total_steps=plan.run.steps,
        enforced=by_column,
        largest_step_costs=np.zeros(len(enforced)),
        horizon=facts.horizon and decisions.count(facts.horizon),
        window=_window(plan, decisions, by_column.values()) if runs_on(settings.batch_size, facts) else None,
    )


def _rules(plan: Plan, policy: _Policy) -> Rules:
    names, ours, targets = set(plan.rules.adapt), None if plan.algo.own else plan.algorithm, None
    if ours is None:
        names &= FOR_ANY_ALGORITHM
    if hasattr(ours, "target") and names & OF_CONSTRAINTS:
        targets = Targets(names, plan.rules.hurry, plan.algorithm.target.margin, plan.run.steps)
    return Rules(
        names=names,
        policy=policy,
        final_log_std=plan.learning.final_log_std if isinstance(policy, GaussianPolicy) else None,
        step=getattr(ours, "step", ours),
        targets=targets,
    )


def _window(plan: Plan, decisions: Decisions, enforced: Iterable[CostSpec]) -> Window:
    facts = plan.problem.facts
    table = LifeTable([cost.discount for cost in enforced], decisions.count(facts.horizon or 1))
    return Window(table, steps_drawn(decisions.count(plan.learning.batch_size), facts))


def _new_policy(plan: Plan, inputs: int, source: Any, generator: torch.Generator) -> _Policy:
    head, log_std = plan.start.head, plan.learning.log_std
    outputs = head.layout.size
    network: torch.nn.Module
    if source is None:
        # With a zero output layer, the first rollout's policy is the same under any observation scaling.
        network = mlp([inputs, *plan.learning.hidden, outputs], generator, output_gain=0.0)
        if "features" in plan.rules.adapt:
            first = linear_layers(network)[0]
            spread_features(first.weight, first.bias, generator)
    else:
        require_trainable(source, inputs, outputs, plan.run.seed)
        network = user_network.build(source, inputs, outputs, plan.run.seed)
    if isinstance(head, Discrete):
        return CategoricalPolicy(network, head.layout.counts, masked=plan.problem.facts.has_masks)
    kind = SquashedGaussianPolicy if head.squashed else GaussianPolicy
    return kind(network, outputs, DEFAULT_LOG_STD if log_std is None else log_std)


@torch.no_grad()
def _take_over(policy: _Policy, earlier: Actor, keep_noise: bool) -> None:
    if isinstance(earlier.network, Layers):
        for layer, (weight, bias) in zip(linear_layers(policy), earlier.network.layers, strict=True):
            layer.weight.copy_(torch.tensor(weight.T))
            layer.bias.copy_(torch.tensor(bias))
    elif isinstance(earlier.network, user_network.UserNetwork):
        policy.network = earlier.network.module
    if keep_noise and isinstance(policy, GaussianPolicy):
        policy.log_std.copy_(torch.tensor(earlier.log_std))


def _scaler(
    built_in: _Policy | None, inputs: int, critics: Critics, fixed: Scaling | None, earlier: Scaling | None
) -> Scaler:
    critic_layer: Layer = critics.weights[0][..., :-1], critics.biases[0]  # without the input of time
    policy_layer = None
    if built_in is not None:
        first = linear_layers(built_in)[0]
        policy_layer = first.weight, first.bias
        if earlier and fixed:
            absorb(policy_layer, earlier, fixed)
    scaling = fixed or earlier or Scaling.identity(inputs)
    return Scaler(
        running=Scaling.identity(critic_layer[0].shape[-1]),
        policy=scaling,
        played=scaling,
        follows=fixed is None and not (earlier and built_in is None),
        is_blank=earlier is None,
        policy_layer=policy_layer,
        critic_layer=critic_layer,
    )


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"--device {name} cannot be used here: {reason}. Use --device cpu.") from error
    return torch.device(name)
