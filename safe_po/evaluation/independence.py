"""Deciding how many independent draws an evaluation's episodes are."""

from typing import NamedTuple

import numpy as np
import scipy

from safe_po.environments.probe import EnvFacts
from safe_po.evaluation.sizing import rounds_to_trust
from safe_po.ops import Array
from safe_po.ops.verdict import Draws

_STRETCH = 8  # episodes in a row, where one environment plays them all
_ROUNDS_RISK, _SINGLES_RISK = 0.01, 0.001  # of taking alike groups to differ, which only widens the bounds


class Evidence(NamedTuple):
    draws: Draws | None = None  # None where each episode is one
    note: str = ""


def weigh(facts: EnvFacts, figures: Array, rounds: Array, is_users: bool, saw_a_storm: bool) -> Evidence:
    """`figures` has each episode's return and costs, and `rounds` numbers the round that it was played in.

    With `saw_a_storm`, training had a round that was far costlier than any of these.
    """
    count, played = len(rounds), len(np.unique(rounds))
    if facts.num_envs and facts.seeding == "fixed":
        return Evidence(
            Draws(np.arange(count) % facts.num_envs, are_whole=True),
            f"The simulator plays the same {facts.num_envs:,} episodes whatever the seed, so only those "
            "count. Draw its starts from the seed that its reset is given.",
        )
    if facts.num_envs and played < count:
        if _differ(figures, rounds, _ROUNDS_RISK):
            note = (
                f"The episodes of a round resemble each other, so each of the {played:,} rounds counts once."
            )
            return Evidence(Draws(rounds, are_whole=True), note)
        if saw_a_storm:
            note = (
                f"Training had a far costlier round than these, so each of the {played:,} rounds counts once."
            )
            return Evidence(Draws(rounds, are_whole=True), note)
        if played < rounds_to_trust(facts):
            return Evidence(Draws(rounds, are_whole=True))
        note = (
            f"The verdict assumes that the batch shares no random draw too rare to show in {played:,} rounds."
        )
        return Evidence(Draws(rounds, are_whole=False), note)
    groups = np.arange(count) // _STRETCH if played == count else rounds
    if is_users and not facts.num_envs and _differ(figures, groups, _SINGLES_RISK):
        group = f"stretch of {_STRETCH}" if played == count else "round"
        note = f"Episodes that were played together resemble each other, so each {group} counts once."
        return Evidence(Draws(groups, are_whole=True), note)
    return Evidence()


def _differ(figures: Array, groups: Array, risk: float) -> bool:
    """Whether any column's groups differ by more than chance, by an analysis of variance on its ranks."""
    groups = np.unique(groups, return_inverse=True)[1]
    sizes, chances = np.bincount(groups), [1.0]
    between, within = len(sizes) - 1, len(groups) - len(sizes)
    for column in figures.T if between and within else ():
        _, places, ties = np.unique(column, return_inverse=True, return_counts=True)
        ranks = (np.cumsum(ties) - ties / 2)[places] - len(column) / 2
        explained = np.square(np.bincount(groups, ranks)) @ (1 / sizes)
        if total := ranks @ ranks:
            chances.append(scipy.special.betainc(within / 2, between / 2, max(1 - explained / total, 0)))
    return min(chances) * figures.shape[1] < risk
