"""How much Python costs slow training on HalfCheetah. Run it on an idle machine.

Each speed is first taken as a share of the physics' own, which cancels the machine's drift.
"""

import argparse

from benchmarks.speed import measure, simple
from safe_po import Constraint
from scripts.example_costs import action_rate, torque

CASES = {
    # With no limit the run takes the same steps as without it, so this is the price of the calls alone.
    "a simple Python cost that is only logged": [Constraint("simple", limit=None, cost=simple)],
    "a simple Python cost in place of the task's": [Constraint("cost", limit=200, cost=simple)],
    "the task's limit and two Python costs": [
        Constraint("torque", limit=200, cost=torque),
        Constraint("action_rate", limit=120, cost=action_rate),
    ],
}


def share(algo: str, steps: float, constraints: list[Constraint] | None = None) -> float:
    bare, speed, _ = measure(algo, "SafetyHalfCheetahVelocity-v1", steps, constraints=constraints)
    return speed / bare


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", nargs="+", default=["cpo", "ppo-lag"])
    parser.add_argument("--timed-steps", type=float, default=3e5)
    given = parser.parse_args()
    for algo in given.algo:
        plain = share(algo, given.timed_steps)
        for case, constraints in CASES.items():
            ratio = share(algo, given.timed_steps, constraints) / plain
            print(f"{algo} with {case}: {ratio:.0%} of the speed", flush=True)
