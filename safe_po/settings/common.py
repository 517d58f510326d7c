"""The settings that every algorithm shares."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter

from safe_po.settings.fields import (
    Count,
    Finite,
    Fraction,
    Positive,
    Seed,
    Share,
    Whole,
    none_if_named,
    setting,
    texts,
    words,
)

MAX_BATCH = 1_000_000
MAX_EVAL_EPISODES = 100_000
MAX_SEPARATE_ENVS = 256
MAX_SIMULATOR_ENVS = 65_536
DEFAULT_LOG_STD = -0.5
SIZED = ("batch_size", "num_envs", "max_kl", "log_std", "final_log_std")  # whose defaults follow the task


def _widths(value: Any) -> Any:
    """Reads 64, "64,64" and ["64", "64"] alike."""
    parts = value if isinstance(value, list | tuple) else [value]
    return [width for part in parts for width in str(part).replace(",", " ").split()]


def _count_or_auto(value: Any) -> int | str:
    if str(value).strip().lower() == "auto":
        return "auto"
    try:
        return TypeAdapter(Annotated[Whole, Field(ge=0, le=MAX_EVAL_EPISODES)]).validate_python(value)
    except ValueError:
        raise ValueError(f"it should be auto, or a whole number up to {MAX_EVAL_EPISODES}") from None


def _keys(value: Any) -> list[str]:
    """Each once, in an order that does not depend on how they were given."""
    return sorted({key.removeprefix("info:") for key in texts(value)})


Episodes = Annotated[int | str, PlainValidator(_count_or_auto)]
LogStd = Annotated[Finite, Field(ge=-10, le=3)]
LogStdOrNone = Annotated[LogStd | None, BeforeValidator(none_if_named)]
Widths = Annotated[
    tuple[Annotated[Count, Field(le=1024)], ...], Field(min_length=1, max_length=8), BeforeValidator(_widths)
]


@dataclass(frozen=True)
class RunSettings:
    steps: Count = setting(1_000_000, "environment steps to train for")
    seed: Seed = setting(0, "decides every random number")
    workers: Count | None = setting(None, "rollout processes; never changes results (default: one per core)")
    device: str = setting("cpu", "the learner's torch device; by default that of a simulator's tensors")
    textbook: bool = setting(False, "turn off every departure from the algorithm's paper")
    presets: bool = setting(True, "take a built-in task's preset")
    eval_episodes: Episodes = setting(
        "auto", "episodes for each final verdict; auto plays what the limits need, and 0 skips them"
    )
    max_episode_steps: Annotated[Count, Field(le=1_000_000)] | None = setting(
        None, "time limit of an episode (default: the environment's own)"
    )
    track: Annotated[tuple[Literal["mlflow", "tensorboard", "wandb"], ...], BeforeValidator(words)] = setting(
        (), "also log to these trackers, each of which needs its package"
    )
    label: str = setting("", "a name for the run in reports")


@dataclass(frozen=True)
class LearningSettings:
    num_envs: Annotated[Count, Field(le=MAX_SIMULATOR_ENVS)] = setting(
        16,
        "environments that play at once (default: 8 to 16, as many as a batch holds whole episodes, or a "
        "batched simulator's own)",
    )
    batch_size: Annotated[Count, Field(le=MAX_BATCH)] = setting(
        16_000,
        "mean steps per update (default: up to a 60th of --steps, from 2,000 steps to 16,000 decisions)",
    )
    gamma: Share = setting(0.99, "the reward's discount (default: 0.99 at first, then up to 0.999)")
    gae_lambda: Fraction = setting(0.95, "the reward's GAE λ (default: 0.95 at first, then less)")
    hidden: Widths = setting((64, 64), "hidden layer widths of the policy and of each critic")
    log_std: LogStd | None = setting(
        DEFAULT_LOG_STD,
        "initial log standard deviation of actions on [−1, 1] (default: -0.3, less with more actions; or "
        "that of --init)",
    )
    final_log_std: LogStdOrNone = setting(
        -2.2,
        "lower the noise steadily, to this mean log standard deviation; none only learns it (default: "
        "-2.2, down to -3.5 with more updates)",
        textbook="none",
    )
    squash: bool = setting(False, "bring actions within their bounds by tanh, not by clipping")
    float64: bool = setting(False, "learn and act in double precision")
    critic: Literal["v", "q"] = setting("v", "value each state, or each state and discrete action")
    critic_lr: Positive = setting(3e-3, "the critics' Adam step size")
    critic_epochs: Count = setting(3, "the critics' passes over each batch")
    critic_minibatch: Count = setting(512, "samples per critic step")


@dataclass(frozen=True)
class StateSettings:
    action_repeat: Annotated[Count, Field(le=100)] = setting(1, "hold each action for this many steps")
    history: Annotated[Count, Field(le=64)] = setting(
        1, "the policy also sees the N − 1 earlier observations and actions"
    )
    observe: Annotated[tuple[Literal["time", "spent"], ...], BeforeValidator(words)] = setting(
        (), "the policy also sees the share of the episode that has passed, or each limited cost so far"
    )
    critic_info: Annotated[tuple[str, ...], Field(max_length=32), BeforeValidator(_keys)] = setting(
        (), "the critics also see info[KEY], which the policy never needs"
    )
    action_masks: bool = setting(True, "obey the environment's action_masks() or info['action_mask']")
