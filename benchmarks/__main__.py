"""The one entry point: `python -m benchmarks NAME [options]`, from the project's root."""

import argparse
import sys
from importlib import import_module

BENCHMARKS = {
    "tables": "every table in the manual; it takes hours, and goes on after a stop",
    "train": "the runs of the sweep files that have no results yet",
    "returns": "one table of those results",
    "untuned": "scores on small problems that have no preset",
    "controllers": "a start from a controller against a start from nothing",
    "verdicts": "how often a verdict is met, on costs whose mean is known",
    "stress": "how often a stress test finds a small failing region, or a false one",
    "off-policy": "sac-lag on few steps and from logs, and its updates a second beside Stable-Baselines3",
    "many-limits": "24 limits with a known optimum, 17 on Ant, and the time of an update with 64",
    "ranges": "policies for one plant and for a range of plants, under a stress test",
    "speed": "training as a share of bare mj_step, and memory",
    "fast-paths": "what each hand-written derivative buys",
    "peers": "speed beside MASA-Safe-RL and OmniSafe",
    "rsl-rl-peer": "ppo-lag beside rsl_rl's PPO, on the CPU or a GPU",
    "cost-gradient": "the estimated cost gradient against the exact one",
    "kills": "runs that are killed at random, then resumed",
    "velocity-tasks": "our velocity tasks against Safety-Gymnasium's",
    "parity": "our navigation tasks against Safety-Gymnasium's",
    "reading": "the files and lines that one CPO update crosses",
    "mutations": "whether the tests notice faults that are made on purpose",
    "fingerprints": "whether a change to the code moves any bit of a run",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", epilog="Each takes --help.")
names = parser.add_subparsers(dest="name", metavar="NAME")
for name, summary in BENCHMARKS.items():
    names.add_parser(name, help=summary)
if name := parser.parse_args(sys.argv[1:2]).name:
    sys.argv[:2] = [f"{parser.prog} {name}"]
    import_module(f"benchmarks.{name.replace('-', '_')}").main()
else:
    parser.print_help()
