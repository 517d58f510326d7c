"""All that happens to a rollout, whoever collected it: it is learnt from, counted and recorded."""

import time

import numpy as np
import torch

from safe_po.planning.plan import Plan
from safe_po.rollout.collector import Rollout, Stream
from safe_po.runs import files
from safe_po.runs.checkpoint import Checkpoint
from safe_po.runs.writer import RunWriter
from safe_po.system.errors import InputError, SafePOError
from safe_po.system.threads import one_torch_thread
from safe_po.training.learner import Learner
from safe_po.training.tally import Tally

# The next checkpoint is due once the last has become this share of the time, or after so many seconds.
_CHECKPOINT_SHARE = 0.01
_CHECKPOINT_SECONDS = 10.0


class Trainer:
    def __init__(self, plan: Plan, writer: RunWriter) -> None:
        self._plan, self._writer = plan, writer
        with one_torch_thread():
            self._learner = Learner(plan)
        self.tally = Tally(plan, writer.config)
        self.actor = self._learner.actor()
        self._checkpoint_due = time.monotonic()
        if plan.existing == "continue":
            self._take_up(writer.read_checkpoint())
        self._checkpointed = self.tally.steps

    @property
    def is_finished(self) -> bool:
        return self.tally.steps >= self._plan.run.steps

    def learn(self, rollout: Rollout) -> dict[str, float]:
        """One iteration, on what `actor` played. Returns its row of progress.csv."""
        run, tally = self._plan.run, self.tally
        tally.check(rollout)
        rng = np.random.default_rng((run.seed, Stream.LEARNING, tally.iteration))
        with one_torch_thread():
            metrics = self._learner.learn(rollout, tally.steps / run.steps, rng)
        played, self.actor = self.actor, self._learner.actor()
        row, episodes = tally.count(rollout, metrics)
        self._writer.record(row, episodes, self._policy_bytes())
        if tally.is_best(row):  # of the policy that played the batch, not of its update
            self._writer.record_best(played, tally.steps - rollout.steps)
        tally.review(row)
        if self.is_finished or time.monotonic() >= self._checkpoint_due:
            self.checkpoint()
        return row

    def checkpoint(self) -> None:
        """No simulator or generator is in it: each batch is whole episodes, seeded by its iteration."""
        if self._checkpointed == self.tally.steps:
            return
        began = time.monotonic()
        state = {"learner": self._learner.state_dict(), "tally": self.tally.state_dict()}
        self._writer.record_checkpoint(state, self.tally.steps)
        self._checkpointed = self.tally.steps
        self._checkpoint_due = began + min(
            (time.monotonic() - began) / _CHECKPOINT_SHARE, _CHECKPOINT_SECONDS
        )

    def _take_up(self, checkpoint: Checkpoint) -> None:
        try:
            state = checkpoint.state(lambda array: torch.tensor(array, device=self._learner.device))
            self._learner.load_state_dict(state["learner"])
            self.tally.load_state_dict(state["tally"])
        except SafePOError:
            raise
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self._plan.out / files.CHECKPOINT} does not fit the run's settings, environment or "
                f"network ({' '.join(str(error).split())}). Restore whichever was changed."
            ) from error
        self.actor = self._learner.actor()
        self._writer.rewind(checkpoint, self._policy_bytes())

    def _policy_bytes(self) -> bytes:
        return files.policy_bytes(self.actor, self.tally.steps, self.tally.largest_step_costs)
