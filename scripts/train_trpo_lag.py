"""Train TRPO-Lagrangian: the same as `safe-po train --algo trpo-lag`."""

import sys

from safe_po.cli import main

sys.exit(main(["train", "--algo", "trpo-lag", *sys.argv[1:]]))
