"""GAE and running moments."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from safe_po.acting.scaling import Moments
from safe_po.algos.batch import gae


def test_gae_on_worked_numbers_with_both_endings():
    # Two episodes of two steps. The first terminates; the second is cut short, with a value of 8 to follow.
    signals = np.array([[1.0, 0], [2, 1], [3, 1], [4, 0]])
    values = np.array([[1.0, 2], [4, 1], [2, 3], [6, 1]])
    final = np.array([[0.0, 0], [8, 0]])
    advantages = gae(signals, values, np.array([2, 2]), final, np.array([0.5, 1.0]), np.array([0.5, 0.8]))
    # Reward: δ = 2, −2, 4, 2 and γλ = 0.25. Cost: δ = −1, 0, −1, −1 and γλ = 0.8.
    assert pytest.approx(np.array([[1.5, -2, 4.5, 2], [-1, 0, -1.8, -1]])) == advantages.T


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.floats(0, 1), st.floats(0, 1))
def test_gae_equals_its_defining_sum(lengths, gamma, lam):
    rng = np.random.default_rng(sum(lengths))
    rewards, values, final = rng.normal(size=sum(lengths)), rng.normal(size=sum(lengths)), rng.normal(size=5)
    expected = []
    for episode, rows in enumerate(np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])):
        deltas = rewards[rows] + gamma * np.append(values[rows][1:], final[episode]) - values[rows]
        expected += [sum((gamma * lam) ** k * d for k, d in enumerate(deltas[t:])) for t in range(len(rows))]
    final = final[: len(lengths), None]
    result = gae(
        rewards[:, None], values[:, None], np.array(lengths), final, np.array([gamma]), np.array([lam])
    )
    assert result[:, 0] == pytest.approx(expected, abs=1e-9)


def test_gae_refuses_lengths_that_do_not_add_up():
    with pytest.raises(ValueError, match="sum to 3"):
        gae(np.ones((4, 1)), np.ones((4, 1)), np.array([3]), np.ones((1, 1)), np.ones(1), np.ones(1))


@given(st.integers(1, 29), st.sampled_from([0.0, 1e6]))
def test_merged_moments_equal_those_of_all_rows(cut, offset):
    rows = np.random.default_rng(cut).normal(offset, [1, 100], (30, 2))
    merged = Moments.of(rows[:cut]).merged(Moments.of(rows[cut:]))
    assert merged.count == 30
    assert merged.mean == pytest.approx(rows.mean(axis=0))
    assert merged.variance == pytest.approx(rows.var(axis=0))
