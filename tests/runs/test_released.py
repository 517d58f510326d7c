"""Runs that the release 9f61a96 stored. Never make them again with newer code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import safe_po
from safe_po import SafePOWarning

RELEASED = Path(__file__).parents[1] / "fixtures" / "format_2" / "released"


@pytest.fixture(autouse=True)
def copied():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def test_each_run_opens_whole():
    for folder in Path("runs").iterdir():
        run, stored = safe_po.load_run(folder), json.loads((folder / "config.json").read_bytes())
        assert (run.config["num_envs"], run.config["steps"]) == (stored["copies"], stored["steps"])
        assert len(run.progress) == len((folder / "progress.csv").read_text().splitlines()) - 1
        assert not run.progress.filter(like="tightening").shape[1]
    assert safe_po.load_run("runs/plain").evaluation.keys() == {"stochastic", "deterministic"}
    assert len(safe_po.compare("runs", out="report").groups) == 2  # the others are unfinished


@pytest.mark.parametrize("name", ["history", "chance", "shield", "simulator", "kp"])
def test_each_interrupted_run_goes_on_from_its_rows(name, recwarn):
    before = safe_po.load_run(f"runs/{name}").progress
    run = safe_po.resume(f"runs/{name}", workers=1, quiet=True)
    assert before["steps"].iloc[-1] < run.config["steps"] <= run.progress["steps"].iloc[-1]
    assert run.progress.columns.tolist() == before.columns.tolist()
    assert run.progress["return"].iloc[0] == before["return"].iloc[0]
    assert run.evaluation["deterministic"].episodes
    if returns := json.loads(Path("returns.json").read_bytes()).get(name):  # as the release resumed it
        np.testing.assert_allclose(run.progress["return"].fillna(0), returns, rtol=1e-2)
    assert any("control law" in str(each.message) for each in recwarn) == (name == "kp")


def test_a_users_setting_whose_name_is_now_ours_is_renamed():
    assert safe_po.load_run("runs/own-setting").config["own_history"] == 9
    source = Path("rig.py")
    source.write_text(source.read_text().replace("history: int", "own_history: int"))
    with pytest.warns(SafePOWarning) as caught:
        safe_po.resume("runs/own-setting", steps=3000, workers=1, quiet=True)
    assert any("own_history" in str(each.message) for each in caught)
