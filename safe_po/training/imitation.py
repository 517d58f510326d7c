"""A start from a controller or a log: imitate it, choose how much noise to add, and fit the critics."""

import math
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from safe_po.ops import Array
from safe_po.ops.clock import Clock
from safe_po.ops.limits import Limit
from safe_po.planning.plan import Plan
from safe_po.policies.categorical import Categorical
from safe_po.policies.flat import trainable
from safe_po.policies.gaussian import GaussianPolicy
from safe_po.policies.squashed import SquashedGaussian
from safe_po.rollout.request import Collect, Expert, Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.runs.results import ControllerResult
from safe_po.system.display import Display
from safe_po.training.learner import BaseLearner

_MIXINGS = (0.0, 0.1, 0.25, 0.5, 1.0, 1.0)  # DAgger's rounds (Ross et al., 2011)
_SHARE = 1 / 3  # of a batch, for each round in which the policy may break a limit
_DEMONSTRATION = 10_000  # steps of the controller alone, since a small batch misses its rare cases
_FIT_STEPS, _LAST_FIT_STEPS = 1500, 12_000  # in each round; fewer for few samples
# Rising, so that one trial at most has too much: a log standard deviation, or a share of random choices.
_NOISES = ((-4.0, 1e-3), (-3.25, 5e-3), (-2.5, 2e-2))
_LOSS_ALLOWED = 1.0  # of return, in standard deviations of the controller's
_MANY_SAMPLES = 30_000
_CAUTION = 4  # clean episodes that earn one more at a time
_DISTRUST = 0.2  # what a violation leaves of the trust


def start_from_controller(
    plan: Plan, learner: BaseLearner, collect: Collect, display: Display
) -> ControllerResult:
    lessons = _Lessons(plan, learner, collect)
    display.begin("imitating the controller", len(_MIXINGS) + 1, "rounds")
    for done, mixing in enumerate(_MIXINGS, start=1):
        lessons.imitate(mixing, _LAST_FIT_STEPS if done == len(_MIXINGS) else _FIT_STEPS)
        display.advance(done)
    learner.warm_up(lessons.settle_noise(), lessons.rng)
    display.advance(len(_MIXINGS) + 1)
    return lessons.result()


def start_from_logs(plan: Plan, learner: BaseLearner) -> None:
    """No step is played. With `--data` alone, that log is imitated too."""
    start, rng = plan.start, np.random.default_rng((plan.run.seed, Stream.IMITATION, 1))
    if imitated := start.imitated or (None if start.init or start.controller else start.data):
        played = _prepared(learner, imitated.episodes)
        obs = learner.policy_inputs(played.obs, played.masks)
        labels = torch.from_numpy(played.samples).to(obs.device)
        clone(learner.policy, obs, labels, _fit_steps(_LAST_FIT_STEPS, len(obs)), _NOISES[-1][1], rng)
        if plan.learning.log_std is None and isinstance(learner.policy, GaussianPolicy):
            learner.policy.log_std.data.fill_(_NOISES[-1][0])
    if logged := start.data or start.imitated:
        learner.warm_up(logged.episodes, rng)


def _prepared(learner: BaseLearner, played: Rollout) -> Rollout:
    played, scaler = learner.prepare(played, Clock()), learner.scaler
    if scaler.policy_layer is None:  # a user's network would be moved by each later change
        scaler.played, scaler.follows = scaler.policy, False
    return played


def _fit_steps(most: int, samples: int) -> int:
    return math.ceil(most * min(samples / _MANY_SAMPLES, 1))


class _Lessons:
    def __init__(self, plan: Plan, learner: BaseLearner, collect: Collect) -> None:
        self._plan, self._learner, self._collect = plan, learner, collect
        self.rng = np.random.default_rng((plan.run.seed, Stream.IMITATION))
        self._limits = [Limit.of(cost) for cost in plan.problem.costs]
        self._played: list[Rollout] = []
        self._labelled: list[Rollout] = []
        self._trust = 1.0  # a factor on the mixing and on the noise, which falls whenever a limit is broken

    def imitate(self, mixing: float, steps: int) -> None:
        """The policy plays within `mixing` of the controller, and is fitted to all that that has labelled."""
        learner = self._learner
        if self._plan.learning.log_std is None and isinstance(learner.policy, GaussianPolicy):
            # With noise, it also learns the way back.
            learner.policy.log_std.data.fill_(_NOISES[2][0] + math.log(self._trust))
        played = self._play(len(self._played), Expert(self._plan.start.controller, self._trust * mixing))
        self._labelled.append(_prepared(learner, played))
        self._fit(steps, _NOISES[0][1])

    def settle_noise(self) -> Rollout:
        """Take the most noise that keeps the limits and the return, and give its episodes."""
        policy = self._learner.policy
        if self._plan.learning.log_std is not None and isinstance(policy, GaussianPolicy):
            return self._play(0)
        kept: tuple[Rollout, dict[str, torch.Tensor]] | None = None
        for log_std, smoothing in _NOISES:
            if isinstance(policy, GaussianPolicy):
                policy.log_std.data.fill_(log_std)
            elif kept:
                self._fit(_FIT_STEPS, smoothing)
            played = self._play(0)  # from the controller's own starts, which makes the comparison sharp
            if kept and self._is_too_noisy(played, self._played[len(_MIXINGS)]):
                break
            kept = played, deepcopy(policy.state_dict())
            if self._trust < 1:  # more noise would only break a limit again
                break
        assert kept
        policy.load_state_dict(kept[1])
        return kept[0]

    def result(self) -> ControllerResult:
        first, costs = self._played[0], self._plan.problem.costs
        every = np.concatenate([self._costs(played) for played in self._played])
        return ControllerResult(
            episodes=len(first.lengths),
            return_=float(first.returns().mean()),
            costs={cost.name: value for cost, value in zip(costs, self._values(first), strict=True)},
            imitation_steps=sum(played.steps for played in self._played),
            imitation_episodes=len(every),
            imitation_violations={
                cost.name: int((values > cost.limit).sum())
                for cost, values in zip(costs, every.T, strict=True)
                if cost.limit is not None
            },
        )

    def _play(self, stream: int, expert: Expert | None = None) -> Rollout:
        plan = self._plan
        tenth, horizon = plan.run.steps // 10, plan.problem.facts.horizon or 1
        steps = min(max(plan.learning.batch_size, tenth * plan.is_off_policy), plan.run.steps)
        is_alone = expert and not expert.mixing
        steps = max(steps, min(tenth, _DEMONSTRATION)) if is_alone else math.ceil(_SHARE * steps)
        count = plan.learning.num_envs
        count = min(count, max(steps // horizon, 16)) if plan.problem.has_fixed_length_rollouts else count
        request = Request(
            self._learner.actor(), (plan.run.seed, Stream.IMITATION, stream), count, steps / count
        )
        request = replace(request, expert=expert)
        is_careful = (
            self._played and not self._has_violations(self._played[0]) and not plan.problem.facts.num_envs
        )
        self._played.append(self._carefully(request) if is_careful else self._collect(request))
        self._played[-1].require_episodes()
        return self._played[-1]

    def _carefully(self, request: Request) -> Rollout:
        """Play a few episodes at a time, and stop at the first that breaks a limit."""
        parts, length = list[Rollout](), float(self._played[0].lengths.mean())
        while (played := sum(part.steps for part in parts)) < request.quota * request.num_envs:
            episodes = 1 + int(played / length / _CAUTION)
            count, stream = min(episodes, request.num_envs), (*request.stream, len(parts), 1)
            parts.append(
                self._collect(
                    replace(request, stream=stream, num_envs=count, quota=length * episodes / count)
                )
            )
            if self._has_violations(parts[-1]):
                self._trust *= _DISTRUST
                break
        return Rollout.join(parts)

    def _has_violations(self, played: Rollout) -> bool:
        pairs = zip(self._limits, self._costs(played).T, strict=True)
        return any(limit.limit is not None and (costs > limit.limit).any() for limit, costs in pairs)

    def _fit(self, steps: int, smoothing: float) -> None:
        every = Rollout.join(self._labelled)
        obs = self._learner.policy_inputs(every.obs, every.masks)
        labels = torch.from_numpy(every.samples).to(obs.device)
        clone(self._learner.policy, obs, labels, _fit_steps(steps, len(obs)), smoothing, self.rng)

    def _is_too_noisy(self, played: Rollout, quietest: Rollout) -> bool:
        returns = self._played[0].returns()
        lost = min(returns.mean(), quietest.returns().mean()) - played.returns().mean()
        # If the imitation breaks a limit by itself, it needs noise to learn its way back inside.
        return bool(lost > _LOSS_ALLOWED * returns.std()) or (
            self._is_over(played) and not self._is_over(quietest)
        )

    def _is_over(self, played: Rollout) -> bool:
        figures = zip(self._limits, self._values(played), strict=True)
        return any(limit.bound is not None and value > limit.bound for limit, value in figures)

    def _costs(self, played: Rollout) -> Array:
        return played.episode_costs([cost.discount for cost in self._plan.problem.costs])

    def _values(self, played: Rollout) -> list[float]:
        return [limit.value(costs) for limit, costs in zip(self._limits, self._costs(played).T, strict=True)]


_MINIBATCH, _LR = 256, 5e-3
_SMOOTH = 0.02  # beyond this error the loss is linear, so that a controller's jumps do not blur the rest
_SATURATED = 0.999


def clone(
    policy: nn.Module, obs: Tensor, labels: Tensor, steps: int, smoothing: float, rng: np.random.Generator
) -> None:
    """Steps of Adam. Discrete labels are mixed with a uniform choice, in the share `smoothing`."""
    optimiser = torch.optim.Adam(trainable(policy.get_submodule("network")), fused=True)
    for step, rows in enumerate(torch.from_numpy(rng.integers(len(obs), size=(steps, _MINIBATCH)))):
        optimiser.param_groups[0]["lr"] = _LR * math.cos(math.pi / 2 * step / steps) ** 2
        _loss(policy, obs[rows], labels[rows], smoothing).backward()
        optimiser.step()
        optimiser.zero_grad()


def _loss(policy: nn.Module, obs: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    new = policy(obs)
    if isinstance(new, Categorical):
        wanted = torch.lerp(new.one_hot(labels), new.detach().uniform().log_probs.exp(), smoothing)
        return -(wanted * new.log_probs).sum(dim=1).mean()
    means, labels = new.mean, labels.to(obs)
    if isinstance(new, SquashedGaussian):
        means, labels = means.tanh(), labels.tanh()
    else:  # a mean past a bound gives the action on it
        is_at_bound = (labels.abs() >= _SATURATED) & (labels.abs() <= 1 / _SATURATED)
        labels = torch.where(is_at_bound & (means * labels > 1), means.detach().clamp(-1.2, 1.2), labels)
    return nn.functional.smooth_l1_loss(means, labels, beta=_SMOOTH)
