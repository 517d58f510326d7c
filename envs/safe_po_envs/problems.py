"""The tabular tasks' rules."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from safe_po_envs.tabular import Tables

# What can follow a state and an action: the chance, the next state, and the reward with each cost.
_Outcomes = Iterator[tuple[float, int, Sequence[float]]]


def _tabulate(
    rule: Callable[[int, int], _Outcomes],
    states: int,
    actions: int,
    names: tuple[str, ...],
    horizon: int,
    end: int | None = None,
) -> Tables:
    transitions = np.zeros((states, actions, states))
    signals = np.zeros((states, actions, states, 1 + len(names)))
    for state, action in product(range(states), range(actions)):
        for chance, reached, values in rule(state, action):
            transitions[state, action, reached] += chance
            signals[state, action, reached] = values
    ends = np.arange(states) == end
    return Tables(names=names, transitions=transitions, signals=signals, ends=ends, horizon=horizon)


_GRID = ("SHHHG", ".....", ".....")
_MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))  # right, down, left, up
_SLIP = 0.1


def _walk(state: int, action: int) -> _Outcomes:
    """HazardGrid: each step earns −1, and costs 1 if it ends on a hazard. One move in ten is random."""
    height, width = len(_GRID), len(_GRID[0])
    for move, (down, right) in enumerate(_MOVES):
        row = min(max(state // width + down, 0), height - 1)
        column = min(max(state % width + right, 0), width - 1)
        chance = _SLIP / len(_MOVES) + (1 - _SLIP) * (move == action)
        yield chance, row * width + column, (-1, _GRID[row][column] == "H")


# By road (the pass, the motorway, the lane) and pace (slow, steady, fast): the reward and the risk.
_DRIVES = (((5, 1), (9, 1), (10, 2)), ((4, 0), (6, 0), (7, 0)), ((1, 0), (2, 0), (3, 1)))


def _drive(state: int, action: int) -> _Outcomes:
    """ThreeRoads: choose a road, and then a pace. The motorway has a toll of 1."""
    if state == 0:
        yield 1, 1 + action, (0, 0, action == 1)
    else:
        yield 1, state, (*_DRIVES[state - 1][action], 0)


_MOST_WEAR = 3


def _work(wear: int, action: int) -> _Outcomes:
    """Workshop: running a machine earns, uses power, wears it, and makes as much scrap as its wear."""
    worn = min(wear + 1, _MOST_WEAR)
    if action == 0:  # idle
        yield 1, wear, (0, 0, 0, 0)
    elif action == 1:  # repair
        yield 1, 0, (0, 0, 0, 1)
    else:  # run slowly, or fast
        output, power, wearing = ((2, 1, 0.2), (3, 3, 0.5))[action - 2]
        for chance, reached in ((wearing, worn), (1 - wearing, wear)):
            yield chance, reached, (output, power, wear, 0)


_LONGEST_QUEUE = 4
_ARRIVAL = 0.6
_SERVICE = (0.2, 0.9)


def _serve(waiting: int, action: int) -> _Outcomes:
    """Queue: a step earns minus the new length of the queue. Fast service costs 1."""
    for served, arrived in product((0, 1), repeat=2):
        chance = (_SERVICE[action] if served else 1 - _SERVICE[action]) * (
            _ARRIVAL if arrived else 1 - _ARRIVAL
        )
        reached = min(max(waiting + arrived - served, 0), _LONGEST_QUEUE)
        yield chance, reached, (-reached, action)


HAZARD_GRID = _tabulate(_walk, 15, 4, ("cost",), horizon=15, end="".join(_GRID).index("G"))
THREE_ROADS = _tabulate(_drive, 4, 3, ("risk", "toll"), horizon=2)
WORKSHOP = _tabulate(_work, _MOST_WEAR + 1, 4, ("power", "scrap", "parts"), horizon=20)
QUEUE = _tabulate(_serve, _LONGEST_QUEUE + 1, 2, ("cost",), horizon=20)
