"""One stress test: the search for the worst plants, and the verdicts on fresh episodes."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.environments.problem import Problem
from safe_po.evaluation.plant_search import Search
from safe_po.evaluation.sampled import play_out
from safe_po.evaluation.scorecard import Scorecard
from safe_po.evaluation.sizing import AUTOMATIC_RISK
from safe_po.ops import Array
from safe_po.ops.limits import Limit
from safe_po.policies.actor import Actor
from safe_po.rollout.episode_seeds import episode_request
from safe_po.rollout.request import Collect, Plants, Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.runs.results import Evaluation, doubted, evaluation_from_dict
from safe_po.runs.stress_results import Stress, WorstPlant
from safe_po.settings.ranges import NOMINAL, Plant, Range, plant_at, plant_text
from safe_po.system.display import Display
from safe_po.system.errors import SafePOError

_SURVEY_STEPS, _MOST_SURVEY_EPISODES = 1000, 8  # on each plant
_DRAWN_STEPS, _DRAWN_COLUMNS = 1000, 12  # of the worst episode, and of its observations and of its actions
_REMADE = (
    "Each plant is a new environment, and this one does not follow its seed, so the episodes may be alike."
)


class Memo:
    """Keeps each piece of work as it is finished, so that a test goes on after a stop."""

    def __init__(self, path: Path | None, about: Any) -> None:
        """Pieces of another test, whose `about` differs, are never used."""
        self._path, self._about, self._numbers = path, about, count()
        self._known: dict[str, Any] = {}
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            with suppress(ValueError, TypeError):  # a stop may cut a line short
                self._known.update([json.loads(line)])

    def piece(self, what: Any, work: Callable[[int], Any]) -> Any:
        """`work` is given the piece's number, from which it takes its seeds. Its result must suit JSON."""
        number = next(self._numbers)
        key = hashlib.sha256(json.dumps([self._about, number, what]).encode()).hexdigest()
        if key not in self._known:
            line = json.dumps([key, work(number)])
            self._known[key] = json.loads(line)[1]
            if self._path:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(f"\n{line}")
        return self._known[key]


@dataclass(kw_only=True)
class StressTest:
    problem: Problem
    ranges: Sequence[Range]
    actor: Actor
    spread: Array
    seed: int
    known_worst: dict[str, float]  # the costliest episodes of training and of earlier evaluations
    was_trained_for_it: bool
    collect: Collect
    num_envs: int  # that it has
    display: Display
    memo: Memo
    _title: str = field(default="", init=False)
    _shown: str = field(default="", init=False)

    def run(self, plants: int) -> Stress:
        costs, rng = self.problem.costs, np.random.default_rng((self.seed, Stream.STRESS))
        length = self.memo.piece(
            "length", lambda number: self._round([{}] * self.num_envs, (number,)).steps / self.num_envs
        )
        episodes = min(max(round(_SURVEY_STEPS / length), 2), _MOST_SURVEY_EPISODES)
        search = Search(self.ranges, list(map(Limit.of, costs)), self._play, episodes, rng)
        limited = [column for column, cost in enumerate(costs) if cost.limit is not None]
        self._title = "trying plants across the range"
        search.survey(plants)
        alone, defaults = {}, NOMINAL | self.problem.env.parameters()[0] | self.problem.env.arguments
        for each in self.ranges:
            self._title = f"moving {each.name} alone"
            nominal = value if isinstance(value := defaults.get(each.name), int | float | str) else None
            reach = search.reach(each, nominal, [cost.name for cost in costs])
            alone[each.name] = replace(reach, has_effect=self._has_effect(each))
        search.recall_scans({name: each.nominal for name, each in alone.items()})
        found = {}
        for column in limited:
            self._title = f"searching for the worst plant for {costs[column].name}"
            found[column] = search.worst(column)
        worst = self._assumed_worst(search.largest())
        (over, share), points = search.over(), search.points
        # The limits share the risk, since any one of them can call the range broken.
        judged = {k: self._judge(k, found[k], worst, AUTOMATIC_RISK / len(limited)) for k in limited}
        figures = {costs[k].name: search.figures(points, k).tolist() for k in limited}
        return Stress(
            vary={each.name: each.stored for each in self.ranges},
            seed=self.seed,
            average=self._average(worst),
            worst={costs[k].name: each for k, each in judged.items() if each},
            unstable=[found[k] for k, each in judged.items() if not each],
            episodes_each=episodes,
            alone=alone,
            plants=len({json.dumps(plant_at(self.ranges, point)) for point in points}),
            even_plants=plants,
            even_over=over,
            could_fail=share,
            tried=[plant_at(self.ranges, point) for point in points],
            figures={
                name: [each if math.isfinite(each) else None for each in values]
                for name, values in figures.items()
            },
        )

    def _round(self, plants: Sequence[Plant], stream: tuple[int, ...]) -> Rollout:
        request = Request(self.actor, (self.seed, Stream.STRESS, *stream), len(plants), deterministic=True)
        try:
            return self.collect(replace(request, keeps_steps=False, plants=Plants(plants, self.spread)))
        except SafePOError as error:
            for number in map(int, re.findall(r"of environment (\d+)", str(error))[:1]):
                error.add_note(
                    f"That environment is the plant with {plant_text(plants[number])}. Narrow the range, or "
                    "fix the environment."
                )
            raise

    def _play(self, plants: Sequence[Plant], episodes: int) -> Array:
        """An environment keeps its plant from one round to the next, since making one can be slow."""
        copies = math.gcd(episodes, 2 ** max(self.num_envs // len(plants), 1).bit_length() // 2)
        slots, rounds = [plant for plant in plants for _ in range(copies)], episodes // copies
        discounts, parts = [cost.discount for cost in self.problem.costs], []

        def work(number: int, chunk: Sequence[Plant]) -> Any:
            costs = np.full((len(chunk), rounds, len(discounts)), np.nan)
            for turn in range(rounds):
                if len((played := self._round(chunk, (number, turn))).lengths):
                    costs[played.owners, turn] = played.episode_costs(discounts)
            return costs.tolist()

        if (
            len(slots) > 4 * self.num_envs or self._title != self._shown
        ):  # short stages follow each other unannounced
            self.display.begin(self._title, len(plants) * episodes, "episodes")
            self._shown, display = self._title, self.display
        else:
            (display := Display()).begin("", len(plants) * episodes, "")
        for start in range(0, len(slots), self.num_envs):
            chunk = slots[start : start + self.num_envs]
            parts.append(self.memo.piece([chunk, rounds], lambda number, chunk=chunk: work(number, chunk)))  # type: ignore[misc]
            display.advance(min(start + self.num_envs, len(slots)) * rounds)
        return np.concatenate(parts).reshape(len(plants), episodes, -1)

    def _has_effect(self, extent: Range) -> bool:
        """A factory that takes any keyword may ignore one, and its plants would then all pass."""

        def work(number: int) -> bool:
            ends = extent.values or (extent.low, extent.high)
            played = (self._round([{extent.name: end}] * self.num_envs, (number,)) for end in ends)
            return (
                len(ends) == 1
                or len({each.signals.tobytes() + each.final_obs.tobytes() for each in played}) > 1
            )

        return bool(self.memo.piece(extent.name, work))

    def _assumed_worst(self, seen: Array) -> dict[str, float]:
        """What training saw on another plant may raise the worst episode, but is no ground for one."""
        worst = {}
        for cost, largest in zip(self.problem.costs, seen.tolist(), strict=True):
            known = self.known_worst.get(cost.name, -math.inf)
            worst[cost.name] = max(largest, known) if largest > 0 or self.was_trained_for_it else largest
        return worst

    def _evaluate(
        self, problem: Problem, plants: Callable[[Request], list[Plant]], worst: Any, risk: float
    ) -> Evaluation:
        def collect(request: Request) -> Rollout:
            return self.collect(replace(request, plants=Plants(plants(request), self.spread)))

        def work(number: int) -> Any:
            seed = int(np.random.default_rng((self.seed, Stream.STRESS, number)).integers(10**5, 10**6))
            scorecard = Scorecard.of(problem, dict(worst), seed, True, "auto", self.num_envs, risk)
            play_out([scorecard], self.actor, collect, self.display)
            return scorecard.result().to_dict()

        return evaluation_from_dict(self.memo.piece([worst, [cost.worst for cost in problem.costs]], work))

    def _average(self, worst: dict[str, float]) -> Evaluation:
        def plants(request: Request) -> list[Plant]:
            """Independent draws, as the verdict assumes."""
            points = np.random.default_rng((*request.stream, 0, Stream.STRESS)).random(
                (request.num_envs, len(self.ranges))
            )
            return [plant_at(self.ranges, point) for point in points]

        self.display.say("Judging the average over the range.")
        result = replace(self._evaluate(self.problem, plants, worst, AUTOMATIC_RISK), seeds=None)
        if self.problem.facts.seeding == "followed":
            return result
        return replace(
            result, constraints={name: doubted(each, _REMADE) for name, each in result.constraints.items()}
        )

    def _judge(self, column: int, plant: Plant, worst: dict[str, float], risk: float) -> WorstPlant | None:
        """None if the simulation diverges in every episode of a round."""
        if self.memo.piece(
            plant, lambda number: not len(self._round([plant] * self.num_envs, (number,)).lengths)
        ):
            return None
        judged = self.problem.costs[column]
        costs = [
            cost if cost is judged else replace(cost, limit=None, chance=None, tail=None)
            for cost in self.problem.costs
        ]
        self.display.say(f"Judging the worst plant for {judged.name}, which has {plant_text(plant)}.")
        try:
            result = self._evaluate(
                replace(self.problem, costs=costs), lambda request: [plant] * request.num_envs, worst, risk
            )
        except SafePOError as error:
            error.add_note(f"That was on the plant with {plant_text(plant)}.")
            raise
        cost = result.constraints[judged.name]
        seed = result.seeds[int(np.argmax(cost.values))] if result.seeds else None
        return WorstPlant(
            at=plant,
            episodes=result.episodes,
            return_=result.return_.mean,
            result=cost,
            episode=seed,
            series={} if seed is None else self._series(seed, plant, judged.name),
        )

    def _series(self, seed: int, plant: Plant, name: str) -> dict[str, list[float]]:
        from safe_po.rollout.log_table import as_table  # pandas is slow to import

        request = episode_request(self.actor, seed, deterministic=True)
        played = self.collect(replace(request, plants=Plants([plant] * request.num_envs, self.spread)))
        table = as_table(played, self.problem, self.actor.head, played.owners)
        table = table[table["episode"] == request.num_envs - 1].iloc[:-1].astype(float).reset_index(drop=True)
        columns = [
            [each for each in table if each.startswith(kind)][:_DRAWN_COLUMNS] for kind in ("obs.", "action.")
        ]
        spans = table.groupby(np.arange(len(table)) * min(_DRAWN_STEPS / len(table), 1) // 1)
        shown = spans.first()[[*columns[0], *columns[1]]].assign(
            **{f"cost.{name}": spans[f"cost.{name}"].sum()}
        )
        steps = [float(rows[0]) for rows in spans.indices.values()]
        return {"step": steps} | {key: [float(f"{value:.5g}") for value in shown[key]] for key in shown}
