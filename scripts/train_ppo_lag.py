"""Train PPO-Lagrangian: the same as `safe-po train --algo ppo-lag`."""

import sys

from safe_po.cli import main

sys.exit(main(["train", "--algo", "ppo-lag", *sys.argv[1:]]))
