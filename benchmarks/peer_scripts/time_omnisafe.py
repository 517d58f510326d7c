"""Print the steps/s of OmniSafe's CPO with its defaults. The benchmark `peers` runs it in that Python."""

import csv
import sys
from pathlib import Path

import omnisafe

EPOCH = 20_000  # its default


def main(robot: str, num_envs: int) -> None:
    settings = {
        "train_cfgs": {"total_steps": EPOCH, "vector_env_nums": num_envs, "torch_threads": 1},
        "logger_cfgs": {"use_wandb": False, "use_tensorboard": False, "log_dir": "log"},
    }
    omnisafe.Agent("CPO", f"Safety{robot}Velocity-v1", custom_cfgs=settings).learn()
    with next(Path("log").rglob("progress.csv")).open(newline="") as file:
        print(next(csv.DictReader(file))["Time/FPS"])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
