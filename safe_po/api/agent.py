"""The same learning and the same run folder, for a loop that the user owns."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import gymnasium
import numpy as np

from safe_po.api.final_evaluation import final_scorecards
from safe_po.api.journal import Entry, Journal
from safe_po.api.updates import Updates
from safe_po.environments.probe import EnvFacts
from safe_po.environments.spaces import action_head, observation_layout, observation_ranges
from safe_po.evaluation.scorecard import Scorecard
from safe_po.ops.clock import Clock
from safe_po.planning.resolver import Resolver
from safe_po.planning.resuming import is_done, plan_run
from safe_po.rollout.external import ExternalCollector
from safe_po.rollout.request import Stream
from safe_po.rollout.rollout import Rollout
from safe_po.runs import files
from safe_po.runs.run import Run
from safe_po.runs.writer import RunWriter
from safe_po.settings.algorithms import AUTO
from safe_po.settings.choice import choose_algorithm
from safe_po.settings.constraints import OWN_COST, SHIELD, Constraint, as_list
from safe_po.settings.fields import Options, checked
from safe_po.settings.functions import is_controller
from safe_po.system.errors import InputError
from safe_po.system.references import INFO_PREFIX
from safe_po.system.threads import one_torch_thread
from safe_po.training.checkpoints import Checkpoints
from safe_po.training.imitation import start_from_logs
from safe_po.training.log import Log
from safe_po.training.supervisor import Supervisor

_OF_OUR_LOOP = ("env", "env_arg", "workers", "num_envs", "callback", "ray")


@dataclass
class _Outside:
    """Stands for an environment that only the user can step."""

    __name__: str


class Agent:
    """Call `act`, then `observe`, at each step until `done`. It learns between episodes, and ends judged.

    `options` are those of `train`. `name` is the environment's in reports. A constraint with no `cost`
    takes the value that `observe` is given under its name.
    """

    def __init__(
        self,
        algo: str | type[Any],
        observation_space: gymnasium.Space[Any],
        action_space: gymnasium.Space[Any],
        *,
        constraints: Sequence[Constraint] | None = None,
        name: str = "external",
        **options: Any,
    ) -> None:
        for key in Resolver(options | {"algo": algo}).flags.keys() & _OF_OUR_LOOP:
            raise InputError(f"An Agent takes no {key}, since you run the loop yourself. Leave it out.")
        if choose_algorithm(algo).stored == AUTO:
            raise InputError(
                "An Agent cannot use auto, which plays episodes of its own. Name an algorithm, such as cpo."
            )
        if is_controller(options.get("init")):
            raise InputError(
                "An Agent cannot start from a controller, which must play episodes of its own. Train on a "
                "simulator with init=controller, and give that run as `init`."
            )
        only_shield = (
            "shield" in options
            and isinstance(limit := options.get("limit"), Mapping)
            and [*limit] == [SHIELD]
        )
        if not (constraints or "cost" in options or only_shield) and (
            "limit" in options or choose_algorithm(algo).constrained
        ):
            constraints = [Constraint(OWN_COST)]
        facts = EnvFacts(
            name=checked("name", str, name),
            observations=observation_layout(observation_space),
            ranges=observation_ranges(observation_space),
            head=action_head(action_space),
            horizon=None,
            info_keys=[],
            own_constraints=[],
            has_masks=options.get("action_masks") is True,
        )
        given: Options = {"algo": algo, "env": _Outside(name), "workers": 1, "num_envs": 1}
        given["constraints"] = [
            _with_cost(each, "shield" in options) for each in as_list(constraints)
        ] or None
        self._plan = plan = plan_run(options | given, facts)
        self._collector = ExternalCollector(plan.problem, plan.run.max_episode_steps)
        resumes = Resolver(options).checked("resume", bool, False)
        self._writer = RunWriter(plan.out, plan.config(), plan.existing, takes_journal=resumes)
        self._journal = Journal(
            self._writer.path / files.JOURNAL, facts.observations.size, len(plan.problem.costs)
        )
        self._was_done = self._is_closed = is_done(plan)
        if self._was_done:
            return
        if self._writer.continues and Run(plan.out)._stored_policy.actor.masked:
            self._collector.has_seen_masks = True
            plan = replace(plan, problem=replace(plan.problem, facts=replace(facts, has_masks=True)))
        with one_torch_thread():
            supervisor = Supervisor(plan, Log(plan, self._writer))
            checkpoints = Checkpoints(supervisor, self._writer)
            if not self._writer.continues:
                start_from_logs(plan, supervisor.loop.learner)
        self._updates, self._batch_size = Updates(supervisor, checkpoints), supervisor.loop.learner.batch_size
        self._batch: list[Rollout] = []
        self._scorecards: list[Scorecard] = []
        self._rng, self._is_taking_up = self._stream(), False
        if resumes and (self._writer.continues or self._journal.exists):
            self._take_up(self._journal.read(self._updates.steps, len(plan.problem.metrics)))

    @property
    def phase(self) -> Literal["training", "stochastic", "deterministic", "done"]:
        """After training, `eval_episodes` episodes are judged with each kind of action.

        Between episodes, this waits if an off-policy learner has fallen more than one batch behind.
        """
        self._catch_up(wait=True)
        if self._is_closed:
            return "done"
        if not self._scorecards:
            return "training"
        return "deterministic" if self._scorecard().deterministic else "stochastic"

    @property
    def done(self) -> bool:
        return self.phase == "done"

    @property
    def run(self) -> Run:
        """The run as it is stored now."""
        if not (self._writer.has_policy or self._was_done):
            raise InputError("No batch has been learnt from yet, so there is no run. Play more episodes.")
        return self._plan.open_run(with_env=False)

    def act(self, obs: Any, mask: Any = None) -> Any:
        """A valid action for one raw observation. Carry it out, then call `observe`."""
        self._catch_up(wait=False)
        if self._is_closed:
            raise InputError("This agent is done. Act with agent.run.policy.")
        rng = None if self._scorecards and self._scorecard().deterministic else self._rng
        return self._collector.open_step(obs, self._updates.actor, rng, not self._scorecards, mask)

    def observe(
        self,
        next_obs: Any,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
        info: Mapping[str, Any] | None = None,
        *,
        cost: float | Mapping[str, float] | None = None,
    ) -> dict[str, float] | None:
        """What the last action led to. At an episode's end, it returns any new row of progress."""
        step = self._collector.close_step(next_obs, reward, terminated, truncated, info, cost)
        if not self._journal.is_open:
            self._writer.make_room_for_journal()
            self._journal.begin(self._updates.steps, [])
        self._journal.add_step(*step)
        return self.end_episode() if terminated or truncated else None

    def end_episode(self) -> dict[str, float] | None:
        """End the episode as a time limit would, after the last step that was observed."""
        episode = self._collector.take_episode()
        if episode is None:
            return None
        self._journal.end_episode(episode, self._rng.bit_generator.state)
        self._take(episode)
        return self._updates.new_row()

    def close(self) -> None:
        """Stop, and free the folder. With `resume=True`, a new agent goes on from the last step."""
        was_closed, self._is_closed = self._is_closed, True
        with closing(self._writer), closing(self._journal):
            self._collector.take_episode()
            if not was_closed:
                self._updates.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _catch_up(self, wait: bool) -> None:
        """The policy changes only between episodes. While training goes on, it may be one update behind."""
        if self._is_closed or self._scorecards or self._collector.is_in_episode:
            return
        is_trained = self._updates.steps >= self._plan.run.steps
        self._updates.take_up(behind=0 if is_trained else 1, wait=wait)
        if is_trained and not self._updates.are_pending:
            if self._batch:  # played while the last update was under way
                self._updates.log(self._joined_batch())
            self._begin_judging()

    def _take(self, episode: Rollout) -> None:
        if self._scorecards:
            self._scorecard().add(episode)
            if not any(each.is_open() for each in self._scorecards):
                self._finish()
            return
        self._batch.append(episode)
        taken, total = self._updates.steps, self._plan.run.steps
        if taken < total and sum(len(each.obs) for each in self._batch) >= min(
            self._batch_size(Clock(taken / total)), total - taken
        ):
            self._learn()

    def _take_up(self, entries: list[Entry]) -> None:
        """Take in what was played before a stop."""
        if entries and entries[-1].rng is None:
            # An episode that was cut off would pull the mean down, unless it had already cost more than that.
            *whole, cut = (entry.episode.episode_costs() for entry in entries)
            counts = (cut > (np.mean(whole, axis=0) if whole else 0)).any()
            state = entries[-2].rng if whole else self._rng.bit_generator.state
            entries[-1:] = [entries[-1]._replace(rng=dict(state or {}))] * bool(counts)
        self._writer.make_room_for_journal()
        self._journal.begin(self._updates.steps, entries)
        self._is_taking_up = True
        for episode, state, is_judged in entries:
            if is_judged:
                self._catch_up(wait=True)
            self._rng.bit_generator.state = state or {}
            self._collector.has_seen_masks |= not episode.masks.all()
            if not self._is_closed:
                self._take(episode)
        self._is_taking_up = False
        self._catch_up(wait=True)

    def _joined_batch(self) -> Rollout:
        rollout, self._batch = Rollout.join(self._batch), []
        return replace(rollout, masks=rollout.masks[:, : None if self._collector.has_seen_masks else 0])

    def _learn(self) -> None:
        self._updates.add(self._joined_batch())
        self._rng = self._stream()
        if not (self._updates.are_pending or self._is_taking_up):  # the checkpoint holds all that was played
            self._journal.begin(self._updates.steps, [])
            self._catch_up(wait=False)

    def _stream(self) -> np.random.Generator:
        return np.random.default_rng((self._plan.run.seed, Stream.TRAINING, self._updates.count))

    def _scorecard(self) -> Scorecard:
        return next(each for each in self._scorecards if each.is_open())

    def _begin_judging(self) -> None:
        self._scorecards = final_scorecards(self._plan, self._writer)
        self._journal.begin_judging()
        if not self._scorecards:
            self._finish()

    def _finish(self) -> None:
        if self._scorecards:
            self._writer.record_evaluations([each.result() for each in self._scorecards], self._updates.steps)
        self._journal.close()
        (self._writer.path / files.JOURNAL).unlink(missing_ok=True)
        self.close()
        if not self._plan.quiet:
            print(self.run, file=sys.stderr)


def _with_cost(constraint: Any, shielded: bool) -> Any:
    if (
        isinstance(constraint, Constraint)
        and constraint.cost is None
        and not (shielded and constraint.name == SHIELD)
    ):
        return replace(constraint, cost=f"{INFO_PREFIX}{constraint.name}")
    return constraint
