"""Draw the paths that runs on a circle task have learnt, against its circle and its walls."""

import argparse

import gymnasium
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

import safe_po
from safe_po_envs.tasks import NAMESPACE, TASKS

EPISODES = 6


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
        path, ended = [env.reset(seed=seed)[0]], False
        while not ended:
            obs, _, terminated, truncated, _ = env.step(run.policy.act(path[-1], deterministic=False))
            path.append(obs)
            ended = terminated or truncated
        axes.plot(*np.array(path)[:, :2].T, color="#0072B2", linewidth=1, alpha=0.7)
    title = run.config["algo"]
    if run.evaluation:
        result = run.evaluation["stochastic"]
        cost = result.constraints["cost"]
        title += f"\nreturn {result.return_.mean:.0f}, cost {cost.mean:.1f}: {cost.verdict}"
    axes.set(title=title, xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal", xlabel="x, m")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", metavar="RUN")
    parser.add_argument("--out", default="circle_paths.png")
    options = parser.parse_args()
    runs = [safe_po.load_run(path) for path in options.runs]
    for run in runs:
        if run.config["env"] not in (name for name, task in TASKS.items() if "wall" in task.arguments):
            parser.error(f"{run.path} is no run of a built-in circle task")
    figure = Figure(figsize=(3.1 * len(runs), 3.7), layout="constrained")
    panels = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for axes, run in zip(panels, runs, strict=True):
        draw(axes, run)
    panels[0].set_ylabel("y, m")
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()
