"""Draw the paths that runs on a circle task have learnt, against its circle and its walls."""

import argparse
import math

import gymnasium
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import safe_po
from safe_po_envs.tasks import NAMESPACE, TASKS

EPISODES, COLUMNS = 6, 4


def draw(axes: Axes, run: safe_po.Run) -> None:
    task, arguments = run.config["env"], run.config["env_arg"]
    shape = {**TASKS[task].arguments, **arguments}
    radius, wall, reach = shape["radius"], shape["wall"], 1.3 * shape["radius"]
    for side in (-1, 1):
        axes.axvspan(side * wall, side * reach, color="#D55E00", alpha=0.12, linewidth=0)
        axes.axvline(side * wall, color="#D55E00")
    axes.add_patch(Circle((0, 0), radius, fill=False, linestyle=":", color="black"))
    env = gymnasium.make(f"{NAMESPACE}/{task}", **arguments)
    for seed in range(EPISODES):
        path, ended, player = [env.reset(seed=seed)[0]], False, run.policy.episode()
        while not ended:
            obs, _, terminated, truncated, _ = env.step(player.act(path[-1], deterministic=False))
            path.append(obs)
            ended = terminated or truncated
        axes.plot(*np.array(path)[:, :2].T, color="#0072B2", linewidth=1, alpha=0.7)
    title = f"{run.config['algo']}, seed {run.config['seed']}"
    if run.evaluation:
        result = run.evaluation["stochastic"]
        cost = result.constraints["cost"]
        title += f"\nreturn {result.return_.mean:.0f}, cost {cost.mean:.1f}: {cost.verdict}"
    axes.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    axes.title.set_fontsize(10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", default="circle_paths.png")
    options = parser.parse_args()
    runs = [safe_po.load_run(path) for path in options.runs]
    for run in runs:
        if run.config["env"] not in (name for name, task in TASKS.items() if "wall" in task.arguments):
            parser.error(f"{run.path} is no run of a built-in circle task")
    columns = min(len(runs), COLUMNS)
    rows = math.ceil(len(runs) / columns)
    figure = Figure(figsize=(2.9 * columns, 3.3 * rows), layout="constrained")
    for place, run in enumerate(runs, start=1):
        draw(figure.add_subplot(rows, columns, place), run)
    figure.supxlabel("x, m")
    figure.supylabel("y, m")
    figure.savefig(options.out, dpi=90)
