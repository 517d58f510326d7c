"""A run's rows as TensorBoard's events."""

import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from helpers import quick
from safe_po import InputError


def test_tensorboard_gets_each_row_of_the_last_run_in_the_folder():
    quick("run", "ppo", tensorboard=True, steps=1000)
    run = quick("run", limit=5, tensorboard=True, overwrite=True)
    events = EventAccumulator("run/tensorboard").Reload().Tensors("cost/cost")
    assert [event.step for event in events] == run.progress["steps"].tolist()
    assert [make_ndarray(event.tensor_proto) for event in events] == pytest.approx(
        run.progress["cost.cost"].tolist()
    )


def test_tensorboard_that_is_not_installed(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(InputError, match="pip install tensorboard"):
        quick("run", "trpo", tensorboard=True)
