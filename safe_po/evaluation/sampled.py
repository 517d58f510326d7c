"""Playing the episodes that a policy is judged on."""

from collections.abc import Mapping, Sequence

from safe_po.acting.actor import Actor
from safe_po.evaluation.scorecard import Scorecard
from safe_po.rollout.collector import Request, Stream
from safe_po.rollout.pool import Pool
from safe_po.runs.results import Evaluation
from safe_po.settings.constraints import CostSpec
from safe_po.system.display import Display


def evaluate_actor(
    actor: Actor,
    pool: Pool,
    costs: Sequence[CostSpec],
    largest_step_costs: Mapping[str, float],
    info_keys: Sequence[str],
    display: Display,
    *,
    episodes: int,
    seed: int,
    deterministic: bool,
) -> Evaluation:
    display.begin(
        f"evaluating {'deterministic' if deterministic else 'sampled'} actions", episodes, "episodes"
    )
    scorecard = Scorecard(costs, pool.metrics, seed, deterministic)
    # In rounds of one episode per copy: taking those that finish first would favour short ones.
    for done in range(0, episodes, pool.copies):
        count = min(pool.copies, episodes - done)
        scorecard.add(
            pool.collect(Request(actor, (seed, Stream.EVALUATION, done), count, 0, None, deterministic))
        )
        display.advance(done + count)
    return scorecard.result(largest_step_costs, info_keys)
