"""The plan for a controller's run, which holds an environment, its limits and a verdict, and no training."""

from pathlib import Path
from typing import Any

from safe_po.planning.plan import Plan
from safe_po.planning.training import make_plan
from safe_po.policies.controllers import NoNetwork, StoredController
from safe_po.policies.scaling import Scaling
from safe_po.runs import files
from safe_po.settings.algorithms import CONTROLLER
from safe_po.settings.constraints import CONSTRAINT_KEYS
from safe_po.settings.fields import Options, checked
from safe_po.settings.settings_file import read_settings
from safe_po.system import paths, references
from safe_po.system.errors import InputError

# What a run's config.json or a settings file says of the problem, and of which episodes judge it.
_OF_THE_PROBLEM = {
    "format_version",
    "env",
    "env_arg",
    "provider",
    "max_episode_steps",
    "metric",
    "action_masks",
}
_OF_THE_PROBLEM |= {"seed", "num_envs", *CONSTRAINT_KEYS}


class ControllerPlan(Plan):
    """The controller takes the place of a user's network: the run names its code, and holds none of it."""

    def config(self) -> dict[str, Any]:
        return super().config() | {"algo": CONTROLLER, "steps": 0}

    def policy_bytes(self) -> bytes:
        facts = self.problem.facts
        network = NoNetwork(Scaling.identity(facts.observations.size))
        return files.policy_bytes(StoredController(facts.observations, network, facts.head, None), 0, {})


def plan_controller(controller: Any, options: Options) -> ControllerPlan:
    options, file = dict(options), {}
    if options.pop("network", None) is not None:
        raise InputError("A controller has no network. Leave out --network.")
    options.pop("plant", None)
    if (config := options.pop("config", None)) is not None:
        path = paths.here(checked("--config", Path, getattr(config, "path", config)))
        stored = read_settings(path / files.CONFIG if path.is_dir() else path)
        file = {key: value for key, value in stored.items() if key in _OF_THE_PROBLEM}
        if "constraints" in file and "format_version" in file:  # the policy's shield is not the controller's
            file["constraints"] = [
                each for each in file["constraints"] if each["name"] != "shield" or options.get("shield")
            ]
    if isinstance(controller, str):
        references.load(controller)
    # Planned as an unconstrained run, which needs no limits.
    plan = make_plan(options | {"algo": "trpo", "network": references.from_anywhere(controller)}, file=file)
    return ControllerPlan(**vars(plan))
