"""Hash short runs of every kind, to show that a change to the code moves no bit of what is learnt.

Save the hashes before the change, and compare after it, on the same machine and versions.
"""

import argparse
import hashlib
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

import safe_po
from benchmarks.outcome import outcome
from safe_po.algos import BUILDERS

EXAMPLES = Path(__file__).parents[1] / "scripts" / "examples"
SHORT = {"env": "SafetyHopperVelocity-v1", "limit": 0.5, "env_arg": {"threshold": 0.1}, "steps": 6000}
SHARED: dict[str, Any] = {"batch_size": 1200, "eval_episodes": 8, "workers": 1, "quiet": True}


def encoder(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 12), nn.LayerNorm(12), nn.Tanh())


def effort(step: safe_po.Step) -> float:
    return float(abs(step.action).sum())


CASES: dict[str, dict[str, Any]] = {
    **{algo: SHORT | {"algo": algo} for algo in BUILDERS},
    **{f"textbook {algo}": SHORT | {"algo": algo, "textbook": True} for algo in BUILDERS},
    "KL penalty": SHORT | {"algo": "ppo-lag", "surrogate": "kl", "kd": 1, "entropy_bonus": 0.01},
    "limit 0": SHORT | {"algo": "cpo", "limit": 0, "env_arg": {"threshold": 2}, "slack_share": 0.5},
    "own algorithm": SHORT | {"algo": f"{EXAMPLES}/crpo.py:CRPO"},
    "own network": SHORT | {"algo": "cpo", "network": encoder},
    "fixed scaling": SHORT | {"algo": "cpo", "scaling": {"mean": 0, "std": 2}, "squash": True},
    "float64": SHORT | {"algo": "cpo", "float64": True, "discount": 0.99},
    "discrete": {"algo": "cpo", "env": "Workshop-v0", "steps": 6000, "num_envs": 32},
    "Q critics": {"algo": "ppo-lag", "env": "Queue-v0", "steps": 6000, "num_envs": 32, "critic": "q"},
    "state": SHORT | {"algo": "cpo", "action_repeat": 3, "observe": "time", "chance": 0.2},
    "episodes that run on": {"algo": "cpo", "env": f"{EXAMPLES}/pendulums.py:Pendulums", "steps": 80_000}
    | {"cost": f"{EXAMPLES}/pendulums.py:overload", "limit": 10, "batch_size": 20_000},
    "Gymnasium": {"algo": "cpo", "env": "Hopper-v5", "steps": 6000, "cost": effort, "limit": 20}
    | {"metric": "max:x_velocity", "workers": 2},
}
ONWARDS = ("cpo", "ppo-lag", "own network", "fixed scaling")  # also resumed, and started from


def runs(scratch: Path) -> Iterator[tuple[str, safe_po.Run]]:
    for name, case in CASES.items():
        options = SHARED | case
        yield name, (run := safe_po.train(out=scratch / name, **options))
        if name in ONWARDS:
            yield f"{name}, warm start", safe_po.train(out=scratch / f"{name} 2", init=run, **options)
            part = safe_po.train(out=scratch / f"{name} 3", callback=lambda row: False, **options)
            yield f"{name}, resumed", safe_po.resume(part, quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=("save", "compare"))
    parser.add_argument("file", type=Path, help="the hashes, as JSON")
    given = parser.parse_args()
    before = json.loads(given.file.read_text()) if given.action == "compare" else {}
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        hashes = {
            name: hashlib.sha256(repr(outcome(run.path)).encode()).hexdigest()
            for name, run in runs(Path(scratch))
        }
    if given.action == "save":
        given.file.write_text(json.dumps(hashes, indent=1))
    elif changed := [name for name in hashes if hashes[name] != before.get(name)]:
        sys.exit(f"{len(changed)} of {len(hashes)} runs changed: {'; '.join(changed)}")
    print(f"{len(hashes)} runs {'are saved' if given.action == 'save' else 'are the same, bit for bit'}.")
