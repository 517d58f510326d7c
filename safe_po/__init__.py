"""Safe reinforcement learning by constrained policy optimisation. `__all__` is the whole public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from safe_po.errors import InputError, SafePOError, SafePOWarning
    from safe_po.evaluation import evaluate
    from safe_po.nets.policy import Policy
    from safe_po.rollout.costs import Step
    from safe_po.runs.results import ConstraintResult, Evaluation, ReturnResult
    from safe_po.runs.run import Run, load_policy, load_run
    from safe_po.settings.constraints import Constraint
    from safe_po.training.train import train

__version__ = "0.1.0"

__all__ = [
    "Constraint",
    "ConstraintResult",
    "Evaluation",
    "InputError",
    "Policy",
    "ReturnResult",
    "Run",
    "SafePOError",
    "SafePOWarning",
    "Step",
    "evaluate",
    "load_policy",
    "load_run",
    "train",
]

# Imported on first use, so that `--help` and the workers start without the heavy libraries.
_HOMES = {
    "errors": ("InputError", "SafePOError", "SafePOWarning"),
    "evaluation": ("evaluate",),
    "nets.policy": ("Policy",),
    "rollout.costs": ("Step",),
    "runs.results": ("ConstraintResult", "Evaluation", "ReturnResult"),
    "runs.run": ("Run", "load_policy", "load_run"),
    "settings.constraints": ("Constraint",),
    "training.train": ("train",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"safe_po.{home}"), name)
    raise AttributeError(f"module 'safe_po' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
