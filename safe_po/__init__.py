"""Safe reinforcement learning by constrained policy optimisation.

`__all__` here and in `safe_po.parts` is the whole public API.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from safe_po.system.version import __version__ as __version__

if TYPE_CHECKING:
    from safe_po.api.agent import Agent
    from safe_po.api.check import Check, check
    from safe_po.api.evaluate import evaluate
    from safe_po.api.export import Export, export
    from safe_po.api.solve import ExactValues, Solution, solve
    from safe_po.api.stress import stress
    from safe_po.api.train import resume, train
    from safe_po.api.video import record_video
    from safe_po.environments.batch_costs import batch_cost, simulator_cost
    from safe_po.policies.categorical import CategoricalPolicy
    from safe_po.policies.gaussian import GaussianPolicy
    from safe_po.policies.policy import Episode, Policy
    from safe_po.policies.squashed import SquashedGaussianPolicy
    from safe_po.report.comparison import Comparison, compare
    from safe_po.runs.findings import Attempt
    from safe_po.runs.results import (
        ConstraintResult,
        ControllerResult,
        Evaluation,
        MetricResult,
        ReturnResult,
    )
    from safe_po.runs.run import Run, load_policy, load_run
    from safe_po.runs.stress_results import Stress
    from safe_po.settings.constraints import Constraint
    from safe_po.sweeps.sweep import FailedRun, Sweep, sweep
    from safe_po.system.errors import InputError, SafePOError, SafePOWarning
    from safe_po_envs.step import Step

__all__ = [
    "Agent",
    "Attempt",
    "CategoricalPolicy",
    "Check",
    "Comparison",
    "Constraint",
    "ConstraintResult",
    "ControllerResult",
    "Episode",
    "Evaluation",
    "ExactValues",
    "Export",
    "FailedRun",
    "GaussianPolicy",
    "InputError",
    "MetricResult",
    "Policy",
    "ReturnResult",
    "Run",
    "SafePOError",
    "SafePOWarning",
    "Solution",
    "SquashedGaussianPolicy",
    "Step",
    "Stress",
    "Sweep",
    "batch_cost",
    "check",
    "compare",
    "evaluate",
    "export",
    "load_policy",
    "load_run",
    "record_video",
    "resume",
    "simulator_cost",
    "solve",
    "stress",
    "sweep",
    "train",
]

# Imported on first use, so that `--help` and the workers start without the heavy libraries.
_HOMES = {
    "safe_po.system.errors": ("InputError", "SafePOError", "SafePOWarning"),
    "safe_po.environments.batch_costs": ("batch_cost", "simulator_cost"),
    "safe_po.api.check": ("Check", "check"),
    "safe_po.api.evaluate": ("evaluate",),
    "safe_po.policies.categorical": ("CategoricalPolicy",),
    "safe_po.policies.gaussian": ("GaussianPolicy",),
    "safe_po.policies.squashed": ("SquashedGaussianPolicy",),
    "safe_po.policies.policy": ("Episode", "Policy"),
    "safe_po.report.comparison": ("Comparison", "compare"),
    "safe_po.api.video": ("record_video",),
    "safe_po.runs.results": (
        "ConstraintResult",
        "ControllerResult",
        "Evaluation",
        "MetricResult",
        "ReturnResult",
    ),
    "safe_po.runs.findings": ("Attempt",),
    "safe_po.runs.run": ("Run", "load_policy", "load_run"),
    "safe_po.settings.constraints": ("Constraint",),
    "safe_po.api.solve": ("ExactValues", "Solution", "solve"),
    "safe_po.api.stress": ("stress",),
    "safe_po.runs.stress_results": ("Stress",),
    "safe_po.api.agent": ("Agent",),
    "safe_po.api.train": ("resume", "train"),
    "safe_po.sweeps.sweep": ("FailedRun", "Sweep", "sweep"),
    "safe_po.api.export": ("Export", "export"),
    "safe_po_envs.step": ("Step",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            try:
                return getattr(import_module(home), name)
            except (AttributeError, ImportError, TypeError) as error:
                from safe_po.system.requirements import outdated_libraries

                if outdated := outdated_libraries():
                    raise outdated from error
                raise
    raise AttributeError(f"module 'safe_po' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
