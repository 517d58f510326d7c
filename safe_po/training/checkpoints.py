"""When a run is checkpointed, and how it goes back to its checkpoint."""

import time

import torch

from safe_po.runs import files
from safe_po.runs.writer import RunWriter
from safe_po.system.errors import InputError, SafePOError
from safe_po.training.supervisor import Supervisor

# The next checkpoint is due once the last has become this share of the time, or after so many seconds.
_SHARE = 0.01
_SECONDS = 10.0


class Checkpoints:
    """A checkpoint holds no simulator and no generator, because each batch is seeded by its iteration."""

    def __init__(self, supervisor: Supervisor, writer: RunWriter) -> None:
        """If the writer continues a run, the supervisor, its log and the folder go back to the checkpoint."""
        self._supervisor, self._log, self._writer = supervisor, supervisor.log, writer
        self._due = time.monotonic()
        if writer.continues:
            self._restore()
        self._saved_at = self._log.steps

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def save(self) -> None:
        if self._saved_at == self._log.steps:
            return
        began = time.monotonic()
        self._writer.record_checkpoint(self._supervisor.state_dict(), self._log.steps)
        self._saved_at = self._log.steps
        self._due = began + min((time.monotonic() - began) / _SHARE, _SECONDS)

    def _restore(self) -> None:
        checkpoint, device = self._writer.read_checkpoint(), self._supervisor.plan.run.device
        try:
            state = checkpoint.state(lambda array: torch.tensor(array, device=device), self._writer.replay)
            self._supervisor.load_state_dict(state)
        except SafePOError:
            raise
        except (LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"{self._writer.path / files.CHECKPOINT} does not fit the run's settings, environment or "
                f"network ({' '.join(str(error).split())}). Restore whichever was changed."
            ) from error
        self._writer.rewind(checkpoint, self._log.policy_bytes(self._supervisor.actor()))
