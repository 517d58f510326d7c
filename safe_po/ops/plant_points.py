"""Points of the unit cube, each of which stands for a plant."""

from itertools import product

import numpy as np
import scipy

from safe_po.ops import Array

_MOST_CORNERS = 32


def evenly(dimensions: int, count: int, rng: np.random.Generator) -> Array:
    """Each point is uniform, and together they leave smaller gaps than independent ones would."""
    sampler = scipy.stats.qmc.Sobol(dimensions, seed=int(rng.integers(2**31)))
    return np.array(sampler.random_base2(max(count - 1, 1).bit_length())[:count])


def corners(dimensions: int, rng: np.random.Generator) -> Array:
    """All of them, or a random choice where there are many."""
    return rng.permutation(np.array(list(product((0.0, 1.0), repeat=dimensions))))[:_MOST_CORNERS]
