"""What each rule of the defaults buys: `cpo` with one left out at a time, on seeds that are for tuning."""

import argparse
import tempfile
from concurrent.futures import Future

import loky

import safe_po
from benchmarks.markdown import each, header, row
from benchmarks.untuned import measure
from safe_po.settings.rules import OVERRULED_BY

RULES = tuple(rule for rule in OVERRULED_BY if rule not in ("history", "hold", "time"))  # those are auto's
PROBLEMS = ("battery", "swingup", "inventory")
STEPS = 2e6


def score(problem: str, rules: list[str]) -> str:
    return f"{measure('cpo', problem, 0, {'steps': STEPS, 'adapt': rules})[0]:.2f}"


def circle(rules: list[str]) -> str:
    returns = []
    for seed in (0, 1):
        with tempfile.TemporaryDirectory() as out:
            run = safe_po.train(
                "cpo",
                "PointCircle-v0",
                observe="time",
                adapt=rules,
                steps=STEPS,
                seed=seed,
                out=out,
                workers=1,
                quiet=True,
            )
        assert run.evaluation
        returns.append(run.evaluation["stochastic"].return_.mean)
    return each(returns, ".0f")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without", nargs="+", choices=("nothing", *RULES), default=("nothing", *RULES))
    given = parser.parse_args()
    header("Without", *(f"`{name}`" for name in (*PROBLEMS, "PointCircle-v0")))
    with loky.ProcessPoolExecutor(loky.cpu_count()) as pool:
        cells: dict[str, list[Future[str]]] = {}
        for left_out in given.without:
            rules = [rule for rule in RULES if rule != left_out]
            cells[left_out] = [
                *(pool.submit(score, name, rules) for name in PROBLEMS),
                pool.submit(circle, rules),
            ]
        for left_out, futures in cells.items():
            row(f"`{left_out}`" if left_out in RULES else left_out, *(future.result() for future in futures))
