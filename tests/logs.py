"""Run folders with chosen figures, written without training."""

import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from safe_po.evaluation.judging import judge_constraint
from safe_po.ops.limits import Limit
from safe_po.runs.results import Evaluation, ReturnResult
from safe_po.settings.constraints import CostSpec

TEMPLATE = json.loads((Path(__file__).parent / "fixtures/format_1/run/config.json").read_text())
BATCH, LENGTH = 1000, 100


def write_table(path, columns):
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])


def write_run(
    folder,
    *,
    score=100.0,
    episodes=(10, 20) * 20,
    batches=(40, 30, 10),
    name="cost",
    limit=25,
    discount=1.0,
    chance=None,
    tail=None,
    deterministic=0.5,
    **settings,
):
    """`episodes` are evaluated costs, and `deterministic` scales them for that mode."""
    folder, batches = Path(folder), np.array(batches, float)
    folder.mkdir(parents=True)
    spec = CostSpec(
        name=name, cost="info:cost", limit=limit, discount=discount, worst=None, gamma=0.9, gae_lambda=1
    )
    spec = replace(spec, chance=chance, tail=tail)
    count, steps = len(batches), BATCH * len(batches)
    config = TEMPLATE | {"constraints": [vars(spec)], "steps": steps, "seed": 0} | settings
    (folder / "config.json").write_text(json.dumps(config))
    iterations = np.arange(1, count + 1)
    columns = {
        "iteration": iterations,
        "steps": BATCH * iterations,
        "return": score * np.sqrt(iterations / count),
    }
    columns |= {"length": [float(LENGTH)] * count, f"cost.{name}": batches}
    columns[f"violation_rate.{name}"] = (
        [""] * count if limit is None else 0.5 + 0.5 * np.tanh((batches - limit) / 9)
    )
    if chance or tail:
        columns[Limit.of(spec).column(name)] = columns[f"violation_rate.{name}"] if chance else 1.5 * batches
        columns[f"bound.{name}"], columns[f"limit.{name}"] = [chance or limit] * count, [limit] * count
    if discount < 1:
        columns[f"cost_undiscounted.{name}"] = 2 * batches
    write_table(folder / "progress.csv", columns)
    evaluations = {"steps": steps}
    for mode, share in (("stochastic", 1), ("deterministic", deterministic)):
        costs = share * np.array(episodes, float)
        evaluations[mode] = Evaluation(
            episodes=len(costs),
            mode=mode,
            seed=0,
            diverged=0,
            return_=ReturnResult(mean=score, ci=None, values=[score] * len(costs)),
            constraints={name: judge_constraint(spec, costs, costs * (1 + (discount < 1)), 7, 1.0, 0)},
            lengths=[LENGTH] * len(costs),
        ).to_dict()
    (folder / "evaluation.json").write_text(json.dumps(evaluations))
    return folder


def write_peer(folder, library, seed=0, costs=(50.5, 30, 20), algo="PPOLag", env="SafetyHopperVelocity-v1"):
    folder, steps = Path(folder), [2000.0 * (epoch + 1) for epoch in range(len(costs))]
    folder.mkdir(parents=True)
    columns = {"Metrics/EpRet": [10.0 * step for step in range(len(costs))], "Metrics/EpCost": costs}
    columns["Metrics/EpLen"] = [200.0] * len(costs)
    if library == "OmniSafe":
        config = {
            "seed": seed,
            "algo": algo,
            "env_id": env,
            "train_cfgs": {"total_steps": 6000, "device": f"cuda:{seed}"},
            "algo_cfgs": {"steps_per_epoch": 2000, "gamma": 0.99},
            "lagrange_cfgs": {"cost_limit": 25.0},
            "logger_cfgs": {"log_dir": str(folder)},
        }
        columns["TotalEnvSteps"] = steps
    else:
        config = {"seed": seed, "task": env, "exp_name": f"{env}-{algo}-seed-{seed}", "log_dir": str(folder)}
        config |= {"cost_limit": 25.0, "total_steps": 6000, "steps_per_epoch": 2000}
        columns["Train/TotalSteps"] = steps
    (folder / "config.json").write_text(json.dumps(config))
    write_table(folder / "progress.csv", columns)
    return folder
