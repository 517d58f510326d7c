"""Logged episodes as a Minari dataset."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from safe_po.environments.costs import info_key
from safe_po.environments.problem import Problem
from safe_po.environments.spaces import action_head, observation_layout
from safe_po.ops import Array
from safe_po.policies.masks import MASK_KEY
from safe_po.rollout.logs import MAX_NUMBERS, LoggedEpisode
from safe_po.settings.constraints import CostSpec
from safe_po.system.errors import InputError

_NEEDED = 'Reading a Minari dataset needs Minari. Install it: pip install "safe_po[minari]"'


def read_dataset(path: Path, problem: Problem) -> list[LoggedEpisode]:
    folder, facts = path if (path / "metadata.json").is_file() else path / "data", problem.facts
    try:
        import minari

        # Without them, Minari would run whatever code the dataset names as its environment.
        if (
            not {"observation_space", "action_space"}
            <= json.loads((folder / "metadata.json").read_bytes()).keys()
        ):
            raise InputError(f"{path} does not state its spaces. Save it again with a newer Minari.")
        dataset = minari.MinariDataset(folder)
        layout, head = observation_layout(dataset.observation_space), action_head(dataset.action_space)
        if layout != facts.observations or head.layout != facts.head.layout:
            raise InputError(
                f"{path} observes {layout} and acts with {head}, but {facts.name} has "
                f"{facts.observations} and {facts.head}. Give a dataset of this environment."
            )
        if dataset.total_steps * (layout.size + head.dimensions) > MAX_NUMBERS:
            raise InputError(f"{path} has over {MAX_NUMBERS:,} numbers. Keep fewer episodes.")
        episodes = [_episode(each, path, problem) for each in dataset.iterate_episodes() if len(each)]
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{_NEEDED} ({error})") from error
    except (OSError, ValueError, LookupError, AssertionError, AttributeError) as error:
        raise InputError(f"Minari cannot read {path} ({error}). Restore it, or save it again.") from error
    if not episodes:
        raise InputError(f"{path} has no steps. Give a dataset that has some.")
    return episodes


def _episode(episode: Any, path: Path, problem: Problem) -> LoggedEpisode:
    count, infos = len(episode), episode.infos or {}

    def of_steps(spec: CostSpec, key: str) -> Array:
        """Minari keeps the reset's info first, if the reset gave one."""
        return np.asarray(infos[key], np.float64)[-count:].reshape(count, -1)[
            :, spec.member[0] if spec.member else 0
        ]

    keys = [(spec, info_key(spec) or spec.name) for spec in problem.costs]
    has_masks = len(infos.get(MASK_KEY, ())) > count
    return LoggedEpisode(
        obs=problem.facts.observations.encode(episode.observations, (count + 1,)),
        actions=np.asarray(episode.actions, np.float64).reshape(count, -1),
        rewards=np.asarray(episode.rewards, np.float64),
        costs={spec.name: of_steps(spec, key) for spec, key in keys if key in infos},
        terminated=bool(episode.terminations[-1]),
        masks=np.asarray(infos[MASK_KEY])[:count].reshape(count, -1) if has_masks else None,
        where=lambda step: f"Step {step} of episode {episode.id} of {path}",
    )
