"""Which policy a run starts from: its kind, its network, its scaling, and any earlier run's weights."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from safe_po.environments.probe import EnvFacts
from safe_po.environments.problem import Problem
from safe_po.planning.first_scaling import ScalingChoice, choose_scaling
from safe_po.policies.actor import Actor, Layers
from safe_po.policies.heads import Continuous, Head
from safe_po.policies.memory import Memory
from safe_po.policies.scaling import Scaling
from safe_po.policies.stored_weights import network_needed
from safe_po.rollout.logs import as_rollout, log_path
from safe_po.rollout.rollout import Rollout
from safe_po.runs.run import Run
from safe_po.settings.common import LearningSettings
from safe_po.settings.constraints import NOT_STORED
from safe_po.settings.fields import checked, none_if_named
from safe_po.settings.functions import is_controller, stored_code
from safe_po.system import paths, references
from safe_po.system.errors import InputError


class Log(NamedTuple):
    path: Path
    episodes: Rollout


@dataclass(frozen=True, kw_only=True)
class Start:
    head: Head
    memory: Memory
    network: Any  # a user's module, its factory or a reference to that; None for the built-in MLP
    scaling: ScalingChoice
    init: Run | None
    controller: Any  # a function to imitate, or a reference to one
    imitated: Log | None = None  # the log that --init names
    data: Log | None = None
    mean: list[float] | None = None  # the built-in network's first output, if that is not zero

    @property
    def is_blank(self) -> bool:
        """Whether the first policy is ours to choose."""
        return all(
            each is None for each in (self.init, self.controller, self.network, self.imitated, self.data)
        )

    @property
    def earlier_scaling(self) -> Scaling | None:
        """Under which the weights of `init` act as they did."""
        earlier = self.init._stored_policy.actor if self.init else None
        return self.memory.converted(earlier.network.scaling, earlier.memory) if earlier else None

    def config(self) -> dict[str, Any]:
        init = self.init or self.imitated
        return {
            "network": stored_code(self.network),
            "scaling": self.scaling.stored,
            "init": str(paths.at_home(init.path)) if init else stored_code(self.controller),
            "data": self.data and str(paths.at_home(self.data.path)),
        }


def open_init(given: Any) -> tuple[Run | None, Any]:
    """The run or the controller that --init names. For a log, neither."""
    if given is None or isinstance(given, Run):
        return given, None
    if log_path(given):
        return None, None
    if not is_controller(given):
        (run := Run(paths.here(checked("--init", Path, given))))._require_policy()
        return run, None
    if given == NOT_STORED:
        raise InputError(
            "That run's controller was a lambda, a closure or in __main__, which a run cannot store. "
            "Pass it again: init=… in Python, or --init file.py:function."
        )
    if isinstance(given, str):
        references.load(given)
    return None, references.from_anywhere(given)


def data_path(given: Any) -> Path | None:
    if (path := log_path(given)) is None and none_if_named(given) is not None:
        raise InputError(
            f"--data cannot be {str(given)!r}. Name a .csv file, or the folder of a Minari dataset."
        )
    return path


def with_logs(start: Start, problem: Problem, imitated: Path | None, data: Path | None) -> Start:
    """Read them now, so that a fault in one is found before anything is trained."""
    logs: dict[Path | None, Log] = {}
    for path in filter(None, dict.fromkeys((imitated, data))):
        # Imported only now, since pandas is slow to import.
        from safe_po.rollout.log_minari import read_dataset
        from safe_po.rollout.log_table import read_table

        episodes = (read_dataset if path.is_dir() else read_table)(path, problem)
        logs[path] = Log(path, as_rollout(episodes, problem, start.head, start.memory))
    return replace(start, imitated=logs.get(imitated), data=logs.get(data))


def inherited_settings(init: Run | None) -> dict[str, Any]:
    """The defaults that a warm start takes from its run."""
    if init is None:
        return {}
    options = init._options()
    memory = init._stored_policy.actor.memory
    observe = ["time"] * bool(memory.horizon) + ["spent"] * bool(memory.spent)
    state = {"action_repeat": memory.action_repeat, "history": memory.history, "observe": observe}
    kept: dict[str, Any] = {key: options[key] for key in ("hidden", "squash", "network") if key in options}
    kept |= {"shield": options["shield"]} if init._stored_policy.actor.shielded else {}
    return {"log_std": None} | kept | (state if memory.is_needed else {})


def choose_start(
    given: Mapping[str, Any],
    learning: LearningSettings,
    facts: EnvFacts,
    memory: Memory,
    init: Run | None,
    controller: Any,
) -> Start:
    head, network = facts.head, given.get("network")
    if learning.squash:
        if not (isinstance(head, Continuous) and head.bounded.all()):
            raise InputError(f"--squash needs a Box of actions with finite bounds, not {head}. Leave it out.")
        head = Continuous(head.low, head.high, squashed=True)
    if learning.critic == "q" and isinstance(head, Continuous):
        raise InputError(f"--critic q needs discrete actions, not {head}. Leave it out.")
    if isinstance(network, str):
        if network == NOT_STORED:
            raise network_needed()
        if not references.is_reference(network):
            raise InputError(f"--network cannot be {network!r}. Give file.py:name or package.module:name.")
    scaling = choose_scaling(given.get("scaling", "running"), facts)
    scaling = scaling._replace(fixed=scaling.fixed and memory.scaling(scaling.fixed, head))
    start = Start(
        head=head, memory=memory, network=network, scaling=scaling, init=init, controller=controller
    )
    if init:
        facts.require_fit(init._stored_policy.actor)
        _require_same_kind(start, init._stored_policy.actor, learning.hidden)
    return start


def _require_same_kind(start: Start, earlier: Actor, hidden: tuple[int, ...]) -> None:
    network, fixed, kept = earlier.network, start.scaling.fixed, start.earlier_scaling
    if earlier.head.kind != start.head.kind:
        raise InputError(f"--init has a {earlier.head.kind} policy, which must stay so. Leave out --squash.")
    then, now = (
        (each.history, not each.horizon, [(cost.name, cost.discount) for cost in each.spent])
        for each in (earlier.memory, start.memory)
    )
    if then != now:
        raise InputError(
            f"--init has a policy with {earlier.memory}, whose inputs must stay so, and this run would have "
            f"{start.memory}. Leave out --history and --observe, and keep the costs and their discounts."
        )
    if isinstance(network, Layers):
        widths = tuple(len(bias) for _, bias in network.layers[:-1])
        if start.network is not None or widths != hidden:
            raise InputError(
                f"--init has the built-in network, of widths {widths}. Leave out --hidden and --network."
            )
    elif start.network is None:
        raise network_needed()
    elif fixed and kept and not np.array_equal((fixed.mean, fixed.std), (kept.mean, kept.std)):
        raise InputError(
            "A network of your own keeps the observation scaling of --init. Leave out --scaling."
        )
