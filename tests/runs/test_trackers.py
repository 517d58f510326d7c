"""The real trackers, offline or on a local store."""

import json
import sys
import threading
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data
from tensorboard.util.tensor_util import make_ndarray

import safe_po
from helpers import StopError, quick, stop_at
from safe_po import InputError, SafePOWarning
from safe_po.runs import trackers, tracking
from toys import Reach


def test_tensorboard_gets_each_row_of_the_last_run_in_the_folder():
    quick("run", "ppo", track="tensorboard", steps=1000)
    run = quick("run", limit=5, track="tensorboard", overwrite=True)
    events = EventAccumulator("run/tensorboard").Reload().Tensors("cost/cost")
    assert [event.step for event in events] == run.progress["steps"].tolist()
    assert [make_ndarray(event.tensor_proto) for event in events] == pytest.approx(
        run.progress["cost.cost"].tolist()
    )


@pytest.mark.slow
def test_tensorboard_can_compare_a_sweeps_runs_by_their_settings_and_verdicts():
    options = {"steps": 100, "eval_episodes": 2, "out": "sweep", "quiet": True}
    for run in safe_po.sweep("cpo", Reach, limit=[5, 7], track="tensorboard", **options).runs:
        board = EventAccumulator(str(run.path / "tensorboard")).Reload()
        start = parse_session_start_info_plugin_data(
            board.PluginTagToContent("hparams")[SESSION_START_INFO_TAG]
        )
        judged = run.evaluation["deterministic"].constraints["cost"]
        assert start.hparams["limit.cost"].number_value == judged.limit
        assert make_ndarray(board.Tensors("deterministic/mean.cost")[0].tensor_proto) == pytest.approx(
            judged.mean
        )


@pytest.mark.slow
def test_mlflow_keeps_one_run_across_a_resume(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("store").absolute().as_uri())
    with pytest.raises(StopError):
        quick("run", limit=5, track="mlflow", callback=stop_at(1))
    run = safe_po.resume("run", quiet=True)
    import mlflow

    client = mlflow.MlflowClient()
    (tracked,) = client.search_runs([client.get_experiment_by_name("safe_po").experiment_id])
    logged = [(each.step, each.value) for each in client.get_metric_history(tracked.info.run_id, "cost.cost")]
    assert logged == list(
        zip(run.progress["steps"], map(pytest.approx, run.progress["cost.cost"]), strict=True)
    )
    assert (tracked.info.status, tracked.data.params["limit.cost"]) == ("FINISHED", "5.0")
    assert tracked.data.metrics["stochastic.return"] == run.evaluation["stochastic"].return_.mean


def test_wandb_writes_each_row_offline(monkeypatch):
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(Path("wandb-home").absolute()))
    run = quick("run", limit=5, track="wandb")
    import wandb

    wandb.teardown()
    (file,) = Path("run/wandb").glob("offline-run-*/*.wandb")
    content = file.read_bytes()
    assert b"stochastic/met.cost" in content
    assert all(json.dumps(cost).encode()[:10] in content for cost in run.progress["cost.cost"])


def test_a_store_that_cannot_be_written_only_warns(monkeypatch):
    Path("store").write_text("a file")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("store/below").absolute().as_uri())
    with pytest.warns(SafePOWarning, match="Tracking by mlflow stopped"):
        assert quick("run", limit=5, track=["mlflow", "tensorboard"]).evaluation
    assert len(EventAccumulator("run/tensorboard").Reload().Tensors("return")) == 3


@pytest.mark.parametrize("message", ["raised OSError: full", "did not finish"])
def test_a_tracker_that_fails_or_hangs_midway_only_warns(monkeypatch, message):
    over = threading.Event()

    def record(*_):
        if "raised" in message:
            raise OSError("full")
        over.wait()

    monkeypatch.setattr(trackers.TensorBoard, "record", record)
    monkeypatch.setattr(tracking, "PATIENCE", 0.5 if "finish" in message else 60)
    with pytest.warns(SafePOWarning, match=message) as given:
        assert len(quick("run", limit=5, track="tensorboard").progress) == 3
    over.set()
    assert len([each for each in given if "Tracking" in str(each.message)]) == 1


@pytest.mark.parametrize("name", trackers.TRACKERS)
def test_a_tracker_that_is_not_installed(monkeypatch, name):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(InputError, match=f"pip install {name}"):
        quick("run", "trpo", track=name)
