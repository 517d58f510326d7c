import gc
import itertools
import os
from types import SimpleNamespace

import hypothesis
import pytest
import torch

from safe_po.training import checkpoints

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")
torch.set_num_threads(1)
os.environ.update(ORT_DISABLE_TELEMETRY="1", RAY_USAGE_STATS_ENABLED="0", MLFLOW_DISABLE_TELEMETRY="true")
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The checkpoints' clock. It moves only when read, so no machine's speed decides where a run resumes."""
    steady = SimpleNamespace(monotonic=itertools.count(step=0.01).__next__)
    monkeypatch.setattr(checkpoints, "time", steady)
    return steady


@pytest.fixture
def checkpoint_at(monkeypatch):
    """Makes checkpoints fall on the given iterations, where the clock would decide."""

    def choose(*iterations):
        is_due = property(lambda self: self._log.iteration in iterations)
        monkeypatch.setattr(checkpoints.Checkpoints, "is_due", is_due)

    return choose


@pytest.fixture
def one_core(monkeypatch):
    """Workers change no result, and the other cores are running other tests."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all of torch again
