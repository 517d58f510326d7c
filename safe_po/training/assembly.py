"""From a plan to a learner: its first policy, its critics, its scaler and its algorithm."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from safe_po.algos import BUILDERS, exploration
from safe_po.algos.batch_size import BatchSize
from safe_po.algos.controller import CostController
from safe_po.algos.lagrangian import TextbookController
from safe_po.algos.off_policy_controller import OffPolicyController
from safe_po.algos.sac import SAC
from safe_po.algos.softmax_entropy import SoftmaxEntropyBonus
from safe_po.algos.user_algorithm import UserAlgorithm
from safe_po.ops.limits import Limit
from safe_po.planning.plan import Plan
from safe_po.planning.sizes import steps_drawn
from safe_po.policies import user_network
from safe_po.policies.actor import Actor, Layers
from safe_po.policies.categorical import CategoricalPolicy
from safe_po.policies.critics import Critics
from safe_po.policies.flat import snapshot
from safe_po.policies.gaussian import GaussianPolicy
from safe_po.policies.heads import Discrete
from safe_po.policies.mlp import linear_layers, mlp
from safe_po.policies.q_critics import QCritics
from safe_po.policies.scaling import Layer, Scaler, Scaling, absorb
from safe_po.policies.squashed import SquashedGaussianPolicy
from safe_po.policies.vetting import require_trainable
from safe_po.settings.algorithms import OF_EVERY_EPISODE
from safe_po.settings.common import DEFAULT_LOG_STD
from safe_po.settings.constraints import MAX_APART, SHIELD_SOURCE, CostSpec
from safe_po.settings.rules import FOR_ANY_ALGORITHM
from safe_po.system.errors import InputError
from safe_po.training import transforms
from safe_po.training.bundles import Bundles
from safe_po.training.learner import BaseLearner, Learner
from safe_po.training.life_table import LifeTable
from safe_po.training.off_policy import OffPolicyLearner
from safe_po.training.plants import PlantWeights
from safe_po.training.risk_limits import RiskLimit
from safe_po.training.segment_learner import ReplayBuffer, SegmentLearner
from safe_po.training.transitions import Shape

_Policy = GaussianPolicy | CategoricalPolicy
_Kind = tuple[
    Callable[..., BaseLearner], dict[str, Any], list[Layer]
]  # its own fields, and its critics' first layers
_FEATURE_SPREAD = 1.5
_USUAL_LAST_LOG_STD = -2.4  # an entropy of −1 for each action, as SAC's paper has it


def build_learner(plan: Plan) -> BaseLearner:
    start, settings, facts = plan.start, plan.learning, plan.problem.facts
    device, dtype = _usable_device(plan.run.device), torch.float64 if settings.float64 else torch.float32
    generator, repeat = torch.Generator().manual_seed(plan.run.seed), start.memory.action_repeat
    source = user_network.resolve(start.network)  # once, since its file may be edited during the run
    inputs = start.memory.input_size(facts.observations.size, start.head)
    policy = _new_policy(plan, inputs, source, generator).to(dtype)
    if start.init:
        earlier = start.init._stored_policy.actor.with_network(source)
        _take_over(policy, earlier, keep_noise=settings.log_std is None)
    policy.to(device, dtype)

    steps, costs, risk_limits = _transforms(plan)
    enforced = list(map(plan.problem.costs.index, plan.enforced))
    seen = inputs + sum(plan.problem.critic_info.values())
    stateful: dict[str, Any] = {f"risk_limit.{number}": each for number, each in enumerate(risk_limits)}
    # Settings count the environment's steps, so that a repeat moves no horizon. The learner counts decisions.
    costs = [_per_decision(cost, repeat, "gamma", "gae_lambda", "discount") for cost in costs]
    horizon = facts.horizon and -(-facts.horizon // repeat)
    if len(enforced) > MAX_APART:
        steps.append(bundles := Bundles(costs, enforced, horizon or 1))
        stateful["bundles"], costs, enforced = bundles, bundles.costs, list(range(len(bundles.costs)))
    if plan.ranges:
        steps.append(
            weights := PlantWeights(plan.ranges, costs, enforced, seen, max(plan.run.steps // repeat, 1))
        )
        stateful["plants"] = weights
    seen += len(plan.ranges) + len(risk_limits)
    shielded = plan.problem.env.shield is not None
    make_actor = partial(Actor, facts.observations, head=start.head, memory=start.memory, shielded=shielded)
    common = {
        "policy": policy,
        "snapshot": partial(snapshot, policy, make_actor, source),
        "transforms": steps,
        "settings": _per_decision(settings, repeat, "gamma", "gae_lambda"),
        "costs": costs,
        "enforced": enforced,
        "largest_step_costs": np.zeros(len(enforced)),
        "horizon": horizon,
    }
    kind, parts, layers = (_off_policy if plan.is_off_policy else _on_policy)(plan, common, seen, generator)
    scaler = _scaler(
        policy if source is None else None, inputs, layers, start.scaling.fixed, start.earlier_scaling
    )
    parts["stateful"] |= {"policy": policy, "critics": parts["critics"], "scaler": scaler}
    parts["stateful"] |= stateful
    return kind(**common, **parts, scaler=scaler)


def _on_policy(plan: Plan, common: dict[str, Any], seen: int, generator: torch.Generator) -> _Kind:
    settings, like, enforced = plan.learning, next(common["policy"].parameters()), common["enforced"]
    outputs = plan.start.head.layout.size if settings.critic == "q" else 1
    critics = Critics(seen, settings.hidden, 1 + len(enforced), generator, like.device, like.dtype, outputs)
    if "features" in plan.rules.adapt:
        _spread_features(critics.weights[0], critics.biases[0], generator)
    parts: dict[str, Any] = _update_parts(plan, common["policy"]) | {"critics": critics}
    layers = [(critics.weights[0][..., :seen], critics.biases[0])]
    if not plan.problem.has_fixed_length_rollouts:
        return Learner, parts, layers
    table = LifeTable([common["costs"][index].discount for index in enforced], common["horizon"] or 1)
    parts["stateful"]["life_table"], parts["batch_size"] = table, lambda clock: settings.batch_size
    decisions = -(-settings.batch_size // plan.start.memory.action_repeat)
    parts["buffer"] = ReplayBuffer(table, steps_drawn(decisions, plan.problem.facts))
    parts["bounded"] = [Limit.of(cost).column(cost.name) for cost in plan.enforced]
    if len(plan.enforced) > MAX_APART:
        parts["bounded"] = [f"bundle.{cost.name}" for cost in common["costs"]]
    return SegmentLearner, parts, layers


def _off_policy(plan: Plan, common: dict[str, Any], seen: int, generator: torch.Generator) -> _Kind:
    settings, policy, head = common["settings"], common["policy"], plan.start.head
    step, costs = (
        getattr(plan.algorithm, "step", plan.algorithm),
        [common["costs"][k] for k in common["enforced"]],
    )
    options, actions = (head.layout.size, 0) if isinstance(head, Discrete) else (1, head.layout.size)
    like = next(policy.parameters())
    critics = QCritics(seen + 1 + actions, settings.hidden, 1 + len(costs), options, generator, like)
    last = _USUAL_LAST_LOG_STD if settings.final_log_std is None else settings.final_log_std
    algorithm = SAC(policy, critics, head, step, settings.critic_lr, last)
    stateful: dict[str, Any] = {"algorithm": algorithm}
    if hasattr(plan.algorithm, "target"):
        rules = plan.rules
        stateful["controller"] = OffPolicyController(
            plan.algorithm.target, rules.adapt, rules.hurry, plan.run.steps
        )
    shape = Shape(
        head=head,
        steps=step.n_step,
        gammas=np.array([settings.gamma, *(cost.gamma for cost in costs)]),
        discounts=np.array([1.0, *(cost.discount for cost in costs)]),
        horizon=common["horizon"],
        shield_columns=[column for column, cost in enumerate(costs, start=1) if cost.cost == SHIELD_SOURCE],
    )
    parts = {"algorithm": algorithm, "critics": critics, "step": step, "shape": shape, "stateful": stateful}
    firsts = critics.layers[0], critics.lagging_layers[0]
    layers = [(weight.mT[..., :seen], bias[:, 0]) for weight, bias in firsts]
    return OffPolicyLearner, parts | {"batch_size": lambda clock: settings.batch_size}, layers


def _transforms(plan: Plan) -> tuple[list[Any], list[CostSpec], list[RiskLimit]]:
    """The run's transforms in order, its costs after them, and those transforms that keep state."""
    costs, memory, steps = list(plan.problem.costs), plan.start.memory, list[Any]()
    if plan.algo.name in OF_EVERY_EPISODE and not plan.algo.own:
        steps.append(
            partial(transforms.punish_overspending, plan.problem.costs, plan.algorithm.overspent_penalty)
        )
    learnt_from = plan.run.steps // 2 if plan.is_off_policy else plan.learning.batch_size  # in a usual update
    risk_limits = [
        RiskLimit(cost, costs.index(cost), learnt_from, plan.problem.facts.horizon or 1)
        for cost in plan.enforced
        if cost.chance or cost.tail
    ]
    for each in risk_limits:
        costs[each.index] = each.reduced
    steps += risk_limits
    if memory.horizon:
        steps.append(partial(transforms.end_at, memory.horizon))
    if memory.action_repeat > 1:
        steps.append(transforms.FrameSkip(memory.action_repeat, [cost.discount for cost in costs]))
    if plan.problem.critic_info:
        steps.append(transforms.fill_critic_info)
    return steps, costs, risk_limits


def _update_parts(plan: Plan, policy: _Policy) -> dict[str, Any]:
    """The algorithm, the cost controller, and the rules that the run adapts by, as fields of a learner."""
    settings, most, final_log_std = plan.algorithm, plan.learning.batch_size, plan.learning.final_log_std
    rules = set(plan.rules.adapt) & FOR_ANY_ALGORITHM if plan.algo.own else set(plan.rules.adapt)
    before, after, stateful, controller = list[Any](), list[Any](), dict[str, Any](), None
    if isinstance(policy, GaussianPolicy) and final_log_std is not None:
        if "noise" in rules:
            step = getattr(settings, "step", settings)
            before.append(partial(exploration.lower_noise, policy.log_std, final_log_std, step))
        else:
            after.append(partial(exploration.lower_noise_unchecked, policy.log_std, final_log_std))
    if hasattr(settings, "target") and not plan.algo.own:
        kind = TextbookController if plan.run.textbook else CostController
        stateful["controller"] = controller = kind(settings.target, rules, plan.rules.hurry, plan.run.steps)
        if isinstance(controller, TextbookController):
            controller.per_unit_of_cost = plan.algo.name in ("focops", "cup")
        before.append(controller.observe)
    batch_size: Any = lambda clock: most  # noqa: E731
    if "batch" in rules:
        stateful["batch_size"] = _Fields(sizes := BatchSize())
        before.append(partial(sizes.observe, controller))
        batch_size = partial(sizes.steps, most, plan.start.memory.action_repeat)
    if "entropy" in rules:
        before.append(
            exploration.EntropyBonus() if isinstance(policy, GaussianPolicy) else SoftmaxEntropyBonus()
        )
        stateful["entropy"] = _Fields(before[-1])
    build = partial(UserAlgorithm, plan.algo.own) if plan.algo.own else BUILDERS[plan.algo.name]
    stateful["algorithm"] = algorithm = build(policy, settings, *[controller] if controller else [])
    hooks = {"before_update": before, "after_update": after, "batch_size": batch_size}
    return hooks | {"algorithm": algorithm, "stateful": stateful, "rules": rules}


class _Fields:
    """Saves and loads an object whose fields are its whole state."""

    def __init__(self, owner: Any) -> None:
        self.state_dict, self.load_state_dict = vars(owner).copy, vars(owner).update


def _per_decision(settings: Any, repeat: int, *names: str) -> Any:
    return replace(settings, **{name: getattr(settings, name) ** repeat for name in names})


@torch.no_grad()
def _spread_features(weight: torch.Tensor, bias: torch.Tensor, generator: torch.Generator) -> None:
    """Make a first layer's units bend where the data lie. Orthogonal weights leave each nearly linear."""
    weight.mul_(_FEATURE_SPREAD / weight.square().sum(-1).mean().sqrt())
    bias.copy_(_FEATURE_SPREAD * (2 * torch.rand(bias.shape, generator=generator) - 1))


def _new_policy(plan: Plan, inputs: int, source: Any, generator: torch.Generator) -> _Policy:
    head, log_std = plan.start.head, plan.learning.log_std
    outputs = head.layout.size
    network: torch.nn.Module
    if source is None:
        # With a zero output layer, the first rollout's policy is the same under any observation scaling.
        network = mlp([inputs, *plan.learning.hidden, outputs], generator, output_gain=0.0)
        if "features" in plan.rules.adapt:
            first = linear_layers(network)[0]
            _spread_features(first.weight, first.bias, generator)
        if plan.start.mean:
            linear_layers(network)[-1].bias.data.copy_(torch.tensor(plan.start.mean))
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
    built_in: _Policy | None,
    inputs: int,
    critic_layers: list[Layer],
    fixed: Scaling | None,
    earlier: Scaling | None,
) -> Scaler:
    policy_layer = None
    if built_in is not None:
        first = linear_layers(built_in)[0]
        policy_layer = first.weight, first.bias
        if earlier and fixed:
            absorb(policy_layer, earlier, fixed)
    scaling = fixed or earlier or Scaling.identity(inputs)
    return Scaler(
        running=Scaling.identity(critic_layers[0][0].shape[-1]),
        policy=scaling,
        played=scaling,
        follows=fixed is None and not (earlier and built_in is None),
        is_blank=earlier is None,
        policy_layer=policy_layer,
        critic_layers=critic_layers,
    )


def _usable_device(name: str) -> torch.device:
    try:
        torch.zeros(1, device=name).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"--device {name} cannot be used here: {reason}. Use --device cpu.") from error
    return torch.device(name)
