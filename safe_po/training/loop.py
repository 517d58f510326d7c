"""One attempt to train a policy: each iteration collects a rollout, and learns from it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from safe_po.ops.clock import Clock
from safe_po.planning.plan import Plan
from safe_po.planning.recipes import Recipe
from safe_po.rollout.request import Collect, Request, Stream
from safe_po.rollout.rollout import Rollout
from safe_po.training.assembly import build_learner
from safe_po.training.log import Log


@dataclass
class Loop:
    whole: Plan  # the run's
    recipe: Recipe
    origin: int = 0  # the run's steps at which this attempt's clock stood at zero
    steps: int | None = None  # its length, if that is not the run's
    furthest: float = 0.0  # its clock's

    def __post_init__(self) -> None:
        self.plan = self.recipe.applied(self.whole, self.steps or self.whole.run.steps)
        self.learner = build_learner(self.plan)

    def progress(self, steps: float) -> float:
        """The share of the attempt that is done, when the run has taken so many steps."""
        return (steps - self.origin) / self.plan.run.steps

    def iterate(self, collect: Collect, log: Log) -> Rollout:
        learner, run, progress = self.learner, self.plan.run, self.progress(log.steps)
        self.furthest = max(progress, self.furthest)
        clock, actor, num_envs = Clock(progress, 0, self.furthest), learner.actor(), learner.settings.num_envs
        quota = min(learner.batch_size(clock), run.steps) / num_envs
        stream = (run.seed, Stream.TRAINING, log.iteration)
        rollout = collect(Request(actor, stream, num_envs, quota, log.typical_length, is_training=True))
        rng = np.random.default_rng((run.seed, Stream.LEARNING, log.iteration))
        metrics = learner.learn(rollout, clock._replace(advance=rollout.steps / run.steps), rng)
        log.add_batch(rollout, metrics, actor)
        return rollout

    def state_dict(self) -> dict[str, Any]:
        clock = {"origin": self.origin, "steps": self.steps, "furthest": self.furthest}
        return {"learner": self.learner.state_dict(), "attempt": {"recipe": asdict(self.recipe)} | clock}

    @classmethod
    def restored(cls, whole: Plan, state: dict[str, Any], **changes: Any) -> "Loop":
        """The loop that gave `state`, or with `changes` to its fields, a branch from it."""
        fields = state["attempt"] | {"recipe": Recipe(**state["attempt"]["recipe"])}
        loop = cls(whole, **fields | changes)
        loop.learner.load_state_dict(state["learner"])
        return loop
