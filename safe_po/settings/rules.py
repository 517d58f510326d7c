"""The rules by which a run adapts to its task, and the settings that overrule each."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BeforeValidator

from safe_po.settings.fields import setting, words

Rule = Literal[
    "batch",
    "check",
    "entropy",
    "features",
    "history",
    "hold",
    "horizon",
    "lambda",
    "level",
    "margin",
    "noise",
    "start",
    "target",
    "time",
]

# Only `auto` follows history, hold and time, since a named algorithm never adds state unless it is asked to.
OVERRULED_BY: dict[Rule, set[str]] = {
    "batch": {"batch_size"},
    "check": {"margin"},
    "entropy": {"entropy_bonus"},
    "features": set(),
    "history": {"history"},
    "hold": {"action_repeat"},
    "horizon": {"gamma", "cost_gamma"},
    "lambda": {"gae_lambda", "cost_gae_lambda"},
    "level": set(),
    "margin": {"margin"},
    "noise": set(),
    "start": {"log_std", "init", "data"},
    "target": set(),
    "time": {"observe"},
}
# The others reach into the update, which a user's algorithm makes itself.
FOR_ANY_ALGORITHM: set[Rule] = {"batch", "features", "horizon", "lambda"}


@dataclass(frozen=True)
class RuleSettings:
    adapt: Annotated[tuple[Rule, ...], BeforeValidator(words)] = setting(
        tuple(OVERRULED_BY),
        f"the rules by which the run adapts, of {', '.join(OVERRULED_BY)}; or none (default: each whose own "
        "flag is not given)",
        textbook="none",
    )
    hurry: bool = setting(False, "aim inside the limits from the first update, whatever that costs in return")
