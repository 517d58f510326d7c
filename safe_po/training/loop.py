"""The one training loop, whether `train`'s workers collect or an `Agent`'s user does."""

from collections.abc import Iterator

import numpy as np

from safe_po.ops.clock import Clock
from safe_po.rollout.request import Collect, Request, Stream
from safe_po.settings.common import RunSettings
from safe_po.training.checkpoints import Checkpoints
from safe_po.training.learner import Learner
from safe_po.training.log import Log


def iterations(
    collect: Collect, learner: Learner, log: Log, checkpoints: Checkpoints, run: RunSettings
) -> Iterator[dict[str, float]]:
    """Train until the steps are taken, and give each row of progress.csv.

    Whoever iterates supervises the run: `train` and `Agent` decide after each row whether to go on.
    """
    actor, num_envs = learner.actor(), learner.settings.num_envs
    while log.steps < run.steps:
        progress = log.steps / run.steps
        clock = Clock(progress, furthest=max(progress, log.furthest))
        quota = min(learner.batch_size(clock), run.steps) / num_envs
        stream = (run.seed, Stream.TRAINING, log.iteration)
        rollout = collect(Request(actor, stream, num_envs, quota, log.typical_length, is_training=True))
        rng = np.random.default_rng((run.seed, Stream.LEARNING, log.iteration))
        metrics = learner.learn(rollout, clock._replace(advance=rollout.steps / run.steps), rng)
        played, actor, log.furthest = actor, learner.actor(), clock.furthest
        row = log.record(rollout, metrics, played, actor)
        if log.steps >= run.steps or checkpoints.is_due:
            checkpoints.save()
        yield row
