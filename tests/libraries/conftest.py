"""These tests run in an environment of their own, by `make test-libraries`."""

import os

import pytest

os.environ.update(JAX_PLATFORMS="cpu", WANDB_MODE="disabled", HF_HUB_DISABLE_TELEMETRY="1")


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
