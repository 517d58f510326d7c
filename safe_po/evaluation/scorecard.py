"""An evaluation's episodes so far: whether they are enough, and the verdicts that they give."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from safe_po.environments.metrics import reported, warn_of_unreported
from safe_po.environments.problem import Problem
from safe_po.evaluation import sizing
from safe_po.evaluation.independence import Evidence, weigh
from safe_po.evaluation.judging import judge_constraint
from safe_po.evaluation.sizing import Look
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.ops.verdict import RISK, Draws, mean_interval, share_interval
from safe_po.ops.violations import longest_stretches
from safe_po.rollout.episode_seeds import episode_seeds
from safe_po.rollout.logs import MAX_NUMBERS
from safe_po.rollout.request import Request
from safe_po.rollout.rollout import Rollout
from safe_po.runs.results import ConstraintResult, Evaluation, MetricResult, ReturnResult, doubted, withheld
from safe_po.settings.functions import mark_of, name_of
from safe_po.system.errors import InputError, SafePOError


class Scorecard:
    """Keeps each episode's totals."""

    def __init__(
        self,
        problem: Problem,
        worst: dict[str, float],
        seed: int,
        deterministic: bool,
        looks: Sequence[Look],
        round_size: int,
    ) -> None:
        """`worst` is the most that an episode is known to cost. Scorecards that share it all raise it."""
        self.problem, self.seed, self.deterministic = problem, seed, deterministic
        self._worst, self._planned, self.round_size = worst, looks, round_size
        self._worst_rounds: dict[str, float] = {}
        self.keeps_steps = False  # in `played`, for a trace
        self.clear()

    @classmethod
    def of(
        cls,
        problem: Problem,
        worst: dict[str, float],
        seed: int,
        deterministic: bool,
        episodes: int | str,
        num_envs: int,
        risk: float | None = None,
    ) -> "Scorecard":
        size = sizing.round_size(problem.facts, num_envs, episodes)
        if isinstance(episodes, int):
            looks = [Look(episodes, risk or RISK)]
        else:
            looks = sizing.automatic_looks(problem, worst, size, risk or sizing.AUTOMATIC_RISK)
        return cls(problem, worst, seed, deterministic, looks, size)

    def recall_rounds(self, worst_rounds: dict[str, float]) -> None:
        """Take in the highest mean that each cost had in a round of a simulator's training."""
        self._worst_rounds = worst_rounds
        # The episodes of one round come in a burst, which makes them look as if they had stopped for good.
        for name in (
            cost.name for cost in self.problem.costs if cost.name in worst_rounds and not cost.chance
        ):
            self._worst[name] = max(self._worst.get(name, -math.inf), worst_rounds[name])

    def clear(self) -> None:
        self._looks, self._totals = list(self._planned), list[tuple[Array, ...]]()
        self._seeds: list[int] = []
        self._stretches = np.zeros(len(self.problem.costs), dtype=int)
        self._settled: dict[str, float] | None = None  # the worst episodes with which it last chose to stop
        self.episodes, self._steps, self._seconds, self.played = 0, 0, 0.0, list[Rollout]()

    @property
    def wanted(self) -> int:
        """The episodes of the next look."""
        return self._looks[0].episodes

    @property
    def planned(self) -> int:
        """The episodes of the next look that can say `met`."""
        return next(look.episodes for look in self._looks if not look.is_early)

    def seconds_until(self, episodes: int) -> float:
        """A forecast, from the rounds so far or else from the environment's trial."""
        facts = self.problem.facts
        each = facts.seconds_per_step * (facts.horizon or 0) / (self.round_size if facts.num_envs else 1)
        return (episodes - self.episodes) * (self._seconds / self.episodes if self.episodes else each)

    def add(self, played: Rollout, seconds: float = math.inf, request: Request | None = None) -> None:
        """Take in one round, which took so long. With its `request`, its episodes can be played again."""
        self._seeds += episode_seeds(request, played.owners) if request else []
        discounted = played.episode_costs([cost.discount for cost in self.problem.costs])
        stretches = longest_stretches(played.signals[:, 1:], played.t)
        rounds = np.full(len(played.lengths), len(self._totals))
        self._totals.append(
            (played.returns(), discounted, played.episode_costs(), played.lengths, played.metrics, rounds)
        )
        self.played += [played] * self.keeps_steps
        if self.keeps_steps and self._steps * played.obs.shape[1] > MAX_NUMBERS:
            raise InputError(
                f"A trace may have {MAX_NUMBERS:,} numbers, and this one has more. Give fewer --episodes."
            )
        self._stretches = np.maximum(self._stretches, stretches)
        self.episodes += len(played.lengths) + len(played.diverged_lengths)
        self._steps, self._seconds = self._steps + played.steps, self._seconds + seconds
        for cost, values in zip(self.problem.costs, discounted.T, strict=True):
            self._worst[cost.name] = float(values.max(initial=self._worst.get(cost.name, -math.inf)))

    def is_open(self) -> bool:
        """Whether it wants more episodes. A costlier episode on another scorecard can reopen it."""
        if self.episodes >= self.wanted and self._settled != self._worst:
            self._settled = None
            if self._looks[1:] and (episodes := self._next_look()):
                self._looks[:2] = [self._looks[1]._replace(episodes=episodes)]
            else:
                self._settled = dict(self._worst)
        return self.episodes < self.wanted

    def result(self) -> Evaluation:
        """The verdicts. Before its last look, that is an evaluation which was interrupted."""
        returns, _, _, lengths, metrics, _ = self._columns()
        if not len(returns):
            raise SafePOError(
                "The simulation diverged in every evaluation episode, so nothing shows the policy safe. "
                "Shorten the model's timestep, or weaken its actuators."
            )
        warn_of_unreported(self.problem.metrics, metrics, self.problem.facts.info_keys, "the evaluation")
        shield, evidence = self.problem.env.shield, self._evidence()
        is_interrupted = self.episodes < self.wanted
        # An interruption takes the place of the next full look, which it has left unspent.
        risk = next(look.risk for look in self._looks if not (look.is_early and is_interrupted))
        return Evaluation(
            episodes=self.episodes,
            mode="deterministic" if self.deterministic else "stochastic",
            seed=self.seed,
            risk=risk,
            shield=shield and name_of(shield),
            shield_mark=shield and mark_of(shield),
            interrupted=is_interrupted,
            diverged=self.episodes - len(returns),
            return_=ReturnResult(**_summary(returns)),
            metrics={
                name: MetricResult(**_summary(values))
                for name, values in reported(self.problem.metrics, metrics).items()
            },
            lengths=lengths.tolist(),
            seeds=self._seeds or None,
            round_size=self.round_size,
            draws=evidence.draws.groups.tolist() if evidence.draws else None,
            draws_are_whole=bool(evidence.draws and evidence.draws.are_whole),
            constraints=self._judged(risk, evidence),
        )

    def _columns(self) -> list[Array]:
        return list(map(np.concatenate, zip(*self._totals, strict=True)))

    def _evidence(self) -> Evidence:
        returns, costs, *_, rounds = self._columns()
        is_users = not self.problem.has_only_built_in_costs
        by_round, saw_a_storm = Draws(rounds, are_whole=True), False
        for spec, values in zip(self.problem.costs, costs.T, strict=True):
            if spec.name in self._worst_rounds and (limit := Limit.of(spec)).bound is not None:
                usual = by_round.means(limit.per_episode(values)).max(initial=limit.bound)
                saw_a_storm |= bool(self._worst_rounds[spec.name] > 2 * usual)
        return weigh(self.problem.facts, np.column_stack((returns, costs)), rounds, is_users, saw_a_storm)

    def _judged(self, risk: float, evidence: Evidence) -> dict[str, ConstraintResult]:
        returns, costs, undiscounted, *_ = self._columns()
        facts, diverged, results = self.problem.facts, self.episodes - len(returns), {}
        for spec, values, plain, stretch in zip(
            self.problem.costs, costs.T, undiscounted.T, self._stretches, strict=True
        ):
            result = judge_constraint(
                spec, values, plain, int(stretch), self._worst.get(spec.name), diverged, risk, evidence
            )
            doubts = [doubt.text for doubt in facts.doubts.values() if doubt.cost in (None, spec.name)]
            results[spec.name] = (withheld if facts.seeding == "repeated" else doubted)(result, *doubts)
            if facts.seeding == "fixed":  # more episodes would be the same ones
                results[spec.name] = replace(results[spec.name], episodes_needed=None)
        return results

    def _next_look(self) -> int | None:
        """Its episodes, or None if no further look is worth taking."""
        look, following = self._looks[:2]
        if len(self._columns()[0]) < self.episodes:  # some diverged
            return following.episodes if look.is_early and self.episodes < sizing.FEWEST else None
        limited = [each for each in self._judged(look.risk, self._evidence()).values() if each.verdict]
        broken = [each for each in limited if each.verdict == "not met"]
        if broken and (len(broken) == len(limited) or self.episodes >= sizing.FEWEST):
            return None
        if look.is_early:
            is_hopeless = limited and all(
                each.doubts and each.value <= (Limit.of(each).bound or 0) for each in limited
            )
            return None if is_hopeless and self.episodes >= sizing.FEWEST else following.episodes
        needed = [each.episodes_needed for each in limited if each.episodes_needed]
        # A count of events can land exactly on the limit, where no number of episodes can be forecast.
        is_on_a_limit = any(each.value == Limit.of(each).bound != max(each.values) for each in limited)
        usual = sizing.usual_episodes(self.problem.facts, self.round_size, self._steps / self.episodes)
        if (needed or is_on_a_limit) and following.episodes <= usual:
            return following.episodes
        rounds = int(sizing.EXTRA_SECONDS / max(self._seconds / len(self._totals), 1e-9))
        reach = min(self.episodes + rounds * self.round_size, self._planned[-1].episodes)
        # The forecast is rough while the episodes are few, so a look of the usual size needs no good one.
        if (needed or is_on_a_limit) and following.episodes <= min(reach, sizing.USUAL_EPISODES):
            return following.episodes
        is_in_reach = needed and reach > self.episodes and min(needed) <= reach + (reach - self.episodes) / 2
        return min(following.episodes, reach) if is_in_reach else None


def _summary(values: Array) -> dict[str, Any]:
    is_share = len(values) > 1 and np.isin(values, (0, 1)).all()
    return {
        "mean": float(values.mean()),
        "ci": (share_interval if is_share else mean_interval)(values),
        "values": values.tolist(),
    }
