"""Train CPO: the same as `safe-po train --algo cpo`."""

import sys

from safe_po.cli import main

sys.exit(main(["train", "--algo", "cpo", *sys.argv[1:]]))
