"""Whether an observation is the whole state, as far as one batch of episodes shows."""

import numpy as np

from safe_po.ops import Array

_EARLIER = 3  # steps
_FEWEST_ROWS, _MOST_ROWS, _UNITS, _MOST_STEPS = 1000, 4000, 64, 32
_MOST_FEATURES = 20  # with more, the regressions miss so much that a whole state looks like a part


def history_gain(obs: Array, actions: Array, rewards: Array, t: Array) -> float | None:
    """How much better earlier steps predict a step's effect, as a share of that effect's variance.

    The effect is the reward, or the change in one feature, whichever gains most. Two ridge regressions on
    random features are fitted to alternate stretches, and tested on the others. One is shown the latest
    observation and action, and the other the earlier ones too. It is None if the batch cannot tell.
    """
    rows = np.flatnonzero((t[:-1] >= _EARLIER) & (t[1:] > 0))[:_MOST_ROWS]
    if len(rows) < _FEWEST_ROWS or obs.shape[1] > _MOST_FEATURES:
        return None
    changes, rng = np.diff(obs, axis=0), np.random.default_rng(0)
    effects = _standardised(np.column_stack((changes[rows], rewards[rows])))
    latest = _standardised(np.hstack((obs[rows], actions[rows])))
    parts = [part[rows - back] for back in range(1, _EARLIER + 1) for part in (changes, actions)]
    earlier = _standardised(np.hstack(parts))
    shared = np.hstack((np.ones((len(rows), 1)), latest, _bent(latest, rng), _steps(latest)))
    without = _test_error(np.hstack((shared, _bent(latest, rng))), effects)
    with_history = _test_error(
        np.hstack((shared, earlier, _bent(np.hstack((latest, earlier)), rng))), effects
    )
    return float(max((without - with_history).max(), 0))


def _standardised(columns: Array) -> Array:
    spread = columns.std(axis=0)
    return ((columns - columns.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf)).clip(-5, 5)


def _bent(columns: Array, rng: np.random.Generator) -> Array:
    weights = rng.standard_normal((columns.shape[1], _UNITS)) / columns.shape[1] ** 0.5
    return np.cos(columns @ weights * rng.uniform(0.5, 2.5, _UNITS) + rng.uniform(0, 2 * np.pi, _UNITS))


def _steps(columns: Array) -> Array:
    """Step functions of each column, for an effect that is a sharp function of one feature."""
    count = min(_MOST_STEPS, 4 * _UNITS // columns.shape[1])
    levels = np.quantile(columns, np.arange(1, count + 1) / (count + 1), axis=0)
    return (columns[:, None] > levels).reshape(len(columns), -1)


def _test_error(features: Array, targets: Array) -> Array:
    is_fitted = np.arange(len(features)) // 20 % 3 > 0
    fitted = features[is_fitted]
    weights = np.linalg.solve(fitted.T @ fitted + np.eye(features.shape[1]), fitted.T @ targets[is_fitted])
    return np.square(features[~is_fitted] @ weights - targets[~is_fitted]).mean(axis=0)
