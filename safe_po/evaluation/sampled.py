"""Playing the episodes that a policy is judged on."""

from safe_po.acting.actor import Actor
from safe_po.evaluation.scorecard import Scorecard
from safe_po.rollout.collector import Collect, Request, Stream
from safe_po.system.display import Display


def fill(
    scorecard: Scorecard, actor: Actor, collect: Collect, episodes: int, num_envs: int, display: Display
) -> None:
    deterministic = scorecard.deterministic
    display.begin(
        f"evaluating {'deterministic' if deterministic else 'sampled'} actions", episodes, "episodes"
    )
    # In rounds of one episode per environment: taking those that finish first would favour short ones.
    for done in range(0, episodes, num_envs):
        count, stream = min(num_envs, episodes - done), (scorecard.seed, Stream.EVALUATION, done)
        scorecard.add(collect(Request(actor, stream, count, deterministic=deterministic)))
        display.advance(done + count)
