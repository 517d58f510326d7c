"""CPO's steps/s here and in two other libraries, updates included, in turns. Run it on an idle machine.

Each peer needs an environment of its own:
MASA-Safe-RL, on Python 3.13: pip install masa-safe-rl==0.3.11 'gymnasium[mujoco]'
OmniSafe, on Python 3.10: pip install omnisafe==0.5.0 'numpy<2' torch==1.12.1
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import safe_po

OFFLINE = {"WANDB_MODE": "disabled", "WANDB_ERROR_REPORTING": "false"}


def peer_speed(peer: str, python: Path, robot: str, num_envs: int) -> float:
    script = Path(__file__).resolve().parent / "peer_scripts" / f"time_{peer}.py"
    with tempfile.TemporaryDirectory() as scratch:
        command = [str(python.absolute()), str(script), robot, str(num_envs)]
        done = subprocess.run(command, cwd=scratch, env=os.environ | OFFLINE, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{peer} failed:\n{done.stderr[-2000:]}")
    return float(done.stdout.split()[-1])


def own_speed(robot: str) -> float:
    """Over the first 300,000 steps of a default run."""
    with tempfile.TemporaryDirectory() as out:
        task, options = f"Safety{robot}Velocity-v1", {"eval_episodes": 0, "out": out, "quiet": True}
        run = safe_po.train("cpo", task, callback=lambda row: row["steps"] < 300_000, **options)  # type: ignore[arg-type]
    last = run.progress.iloc[-1]
    return last["steps"] / last["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--robots", nargs="+", default=["HalfCheetah", "Hopper", "Ant"])
    for peer, num_envs in (("masa", [64]), ("omnisafe", [20])):
        parser.add_argument(f"--{peer}", type=Path, metavar="PYTHON", required=True)
        parser.add_argument(
            f"--{peer}-num-envs", type=int, nargs="+", default=num_envs, help="the fastest counts"
        )
    given = vars(parser.parse_args())
    for robot in given["robots"]:
        speeds = {
            f"{peer} on {num_envs} environments": peer_speed(peer, given[peer], robot, num_envs)
            for peer in ("masa", "omnisafe")
            for num_envs in given[f"{peer}_num_envs"]
        }
        ours = own_speed(robot)
        others = ", ".join(f"{name} {speed:,.0f}" for name, speed in speeds.items())
        print(
            f"{robot}: safe_po {ours:,.0f}, {others}; {ours / max(speeds.values()):.1f}× the fastest",
            flush=True,
        )
