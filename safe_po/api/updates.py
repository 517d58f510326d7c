"""Making an Agent's updates: at once, or in a thread, so that the user's loop never waits for one."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

from safe_po.policies.actor import Actor
from safe_po.rollout.rollout import Rollout
from safe_po.system.threads import one_torch_thread
from safe_po.training.checkpoints import Checkpoints
from safe_po.training.supervisor import Supervisor

_Result = tuple[dict[str, float], Actor]


class Updates:
    def __init__(self, supervisor: Supervisor, checkpoints: Checkpoints) -> None:
        self._supervisor, self._checkpoints = supervisor, checkpoints
        self._thread = ThreadPoolExecutor(1) if supervisor.plan.is_off_policy else None
        self._pending: deque[Future[_Result]] = deque()
        self._failure: BaseException | None = None  # no later update may build on a failed one
        self._row: dict[str, float] | None = None
        self.steps, self.count = supervisor.log.steps, supervisor.log.iteration  # that were handed over
        self.actor = supervisor.actor()  # of the last update that was taken up

    @property
    def are_pending(self) -> bool:
        return bool(self._pending)

    def add(self, rollout: Rollout) -> None:
        self.steps, self.count = self.steps + rollout.steps, self.count + 1
        if self._thread:
            self._pending.append(self._thread.submit(self._update, rollout))
        else:
            self._row, self.actor = self._update(rollout)

    def log(self, rollout: Rollout) -> None:
        """Record episodes that nothing is learnt from. No update may be pending."""
        self.steps, self.count = self.steps + rollout.steps, self.count + 1
        self._row = self._supervisor.record_unlearnt(rollout)
        self._checkpoints.save()

    def take_up(self, *, behind: int, wait: bool) -> None:
        """Take up all updates but the last `behind`. Unless it is to `wait`, it takes only finished ones."""
        if self._failure:
            raise self._failure
        while len(self._pending) > behind and (wait or self._pending[0].done()):
            self._row, self.actor = self._pending[0].result()
            self._pending.popleft()

    def new_row(self) -> dict[str, float] | None:
        row, self._row = self._row, None
        return row

    def close(self) -> None:
        """Finish the update that is under way. The journal holds the steps of any others."""
        if self._thread:
            self._thread.shutdown(cancel_futures=True)
        if self._pending and self._failure:
            raise self._failure

    def _update(self, rollout: Rollout) -> _Result:
        if self._failure:
            raise self._failure
        supervisor = self._supervisor
        if rollout.masks.size:  # an Agent learns only by playing that its environment has masks
            supervisor.loop.learner.policy.masked = True  # type: ignore[assignment]
        try:
            with one_torch_thread():
                row = supervisor.advance(lambda _: rollout)
            self._checkpoints.save()
        except BaseException as error:
            self._failure = error
            raise
        return row, supervisor.actor()
