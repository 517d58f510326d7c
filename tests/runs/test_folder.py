import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from torch import nn

import safe_po
import stopped
from helpers import contents, quick
from safe_po import InputError, SafePOError
from toys import raises

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture
def stored():
    return Path(shutil.copytree(FORMAT_1 / "run", "stored"))


def test_a_stored_run_of_format_1_opens_whole(stored):
    run, expected = safe_po.load_run(stored), json.loads((FORMAT_1 / "actions.json").read_text())
    np.testing.assert_allclose(run.policy.act(expected["obs"]), expected["actions"], atol=1e-6)
    assert (run.config["format_version"], run.config["algo"]) == (1, "cpo")
    assert run.progress["iteration"].tolist() == [1, 2, 3]
    assert list(run.evaluation["deterministic"].constraints) == ["cost", "x_velocity"]
    again = safe_po.evaluate(stored, episodes=4, deterministic=True, workers=1)
    assert again.return_.mean == pytest.approx(run.evaluation["deterministic"].return_.mean, rel=0.2)
    with pytest.warns(safe_po.SafePOWarning, match="control law"):
        replayed = safe_po.train(config=stored / "config.json", out="replayed", quiet=True)
    records = ("versions", "format_version", "upgrade.notes")
    settings = {key: value for key, value in run.config.items() if key not in records}
    assert {key: replayed.config[key] for key in settings} == settings


@pytest.mark.parametrize("name", sorted(path.stem for path in FORMAT_1.glob("stopped/*.json")))
def test_a_stopped_run_of_format_1_loads_resumes_evaluates_and_reports(name):
    folder, code = shutil.copytree(FORMAT_1 / "stopped" / name, "stopped"), stopped.CODE.get(name, {})
    logged = safe_po.load_run(folder).progress
    assert safe_po.evaluate(folder, episodes=2, workers=1, network=code.get("network")).episodes == 2
    run = safe_po.resume(folder, quiet=True, **code)
    assert run.progress[:2].equals(logged)
    # The last batch rests on an update from the stored optimisers, critics and controllers.
    expected = json.loads((FORMAT_1 / "stopped" / f"{name}.json").read_text())
    # Under today's control law, they agree up to the batch that the stored policy and critics see.
    rows = 3 if "upgrade.notes" in run.config else 4
    for column, values in expected.items():
        if rows == 3 and column.startswith(("tightening.", "multiplier.", "kl", "predicted_change.")):
            continue
        # That share is 1 less a ratio of variances, and near zero the CPU's rounding decides it.
        atol = 1e-4 if column == "explained_variance" else 1e-5
        np.testing.assert_allclose(run.progress[column][:rows], values[:rows], rtol=1e-2, atol=atol)
    algo = {"own-network": "cpo", "own-algorithm": "Penalised"}.get(name, name)
    assert [group.algo for group in safe_po.compare(folder).groups] == [algo]


def test_a_finished_run_of_format_1_with_no_checkpoint_is_left_alone(stored):
    before = contents(stored)
    assert safe_po.resume(stored).evaluation
    with pytest.raises(InputError, match=r"has no checkpoint.*--init"):
        safe_po.resume(stored, steps=1e5)
    assert contents(stored) == before


@pytest.mark.parametrize("kind", ["squashed", "categorical", "own"])
def test_each_kind_of_stored_policy_of_format_1_acts_as_it_did(kind):
    expected = json.loads((FORMAT_1 / "policies" / f"{kind}.json").read_text())
    network = (lambda inputs: nn.Sequential(nn.Linear(inputs, 3), nn.ELU())) if kind == "own" else None
    policy = safe_po.load_policy(FORMAT_1 / "policies" / f"{kind}.safetensors", network=network)
    np.testing.assert_allclose(policy.act(expected["obs"]), expected["actions"], atol=1e-5)
    np.testing.assert_allclose(
        policy.log_prob(expected["obs"], expected["actions"]), expected["log_prob"], atol=1e-4
    )


def test_a_policy_takes_one_observation_or_a_batch(stored):
    policy, obs = safe_po.load_policy(stored / "policy.safetensors"), np.linspace(0, 1, 22).reshape(2, 11)
    assert (policy.act(obs).shape, policy.act(obs).dtype) == ((2, 3), np.float32)
    assert (policy.act(obs[1].tolist()) == policy.act(obs)[1]).all()
    action, state = policy.predict(obs[0], deterministic=True)
    assert (action.tolist(), state) == (policy.act(obs[0]).tolist(), None)
    assert (policy.predict(obs[0])[0] != action).any()
    for wrong, message in [(obs[:, :5], r"shape \(11,\)"), (obs * np.nan, "NaN")]:
        with pytest.raises(InputError, match=message):
            policy.act(wrong)


def test_loading_imports_nothing_that_the_run_names(stored):
    (stored / "trap.py").write_text("open('sprung', 'w').close()\ndef make(): pass")
    config = json.loads((stored / "config.json").read_text())
    config["env"] = config["constraints"][0]["cost"] = f"{stored}/trap.py:make"
    (stored / "config.json").write_text(json.dumps(config))
    assert "return" in str(safe_po.load_run(stored))
    safe_po.load_policy(stored)
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("config.json", '{"format_version": 4}', "format version 4.*Upgrade"),
        ("config.json", '{"format_version": 1', "not valid JSON"),
        ("config.json", '{"algo": "CPO"}', "not written by safe_po"),
        ("policy.safetensors", "half", "policy.safetensors is missing or damaged"),
        ("evaluation.json", "{}", "evaluation.json is damaged"),
        ("progress.csv", "iteration,steps\n1,many\n", "'many' in row 2 of 'steps'"),
    ],
)
def test_a_damaged_or_newer_run_is_refused_by_name(stored, name, content, message):
    (stored / name).write_text(content)
    with pytest.raises(InputError, match=message):
        run = safe_po.load_run(stored)
        str(run), run.progress


def test_a_run_is_only_replaced_on_request_and_by_one_that_starts(stored):
    before, opened = contents(stored), safe_po.load_run(stored)
    with pytest.raises(InputError, match=r"already holds a run.*--overwrite"):
        quick(stored, "trpo")
    with pytest.raises(InputError, match="LinAlgError"):
        quick(stored, "trpo", cost=raises, overwrite=True)
    assert contents(stored) == before

    (stored / "notes.txt").write_text("mine")
    run = quick(stored, "trpo", overwrite=True, eval_episodes=0)
    assert (run.evaluation, len(run.progress), (stored / "notes.txt").read_bytes()) == (None, 3, b"mine")
    assert "No verdict" in str(run)
    assert "x_velocity" in str(opened)
    assert "cost.x_velocity" in opened.progress


def test_files_that_are_not_ours_are_never_replaced():
    Path("config.json").write_text("{}")
    with pytest.raises(InputError, match="no run that this safe_po can read"):
        quick(".", "trpo", overwrite=True)
    with pytest.raises(InputError, match="not a folder"):
        quick("config.json/run", "trpo")
    assert contents(".") == {Path("config.json"): b"{}"}


def test_a_second_trainer_is_refused_while_the_first_runs():
    def intrude(row):
        for attempt in (
            lambda: quick("run", "ppo", overwrite=True),
            lambda: quick("run", "trpo", resume=True),
            lambda: safe_po.resume("run"),
        ):
            with pytest.raises(InputError, match="Another process"):
                attempt()

    assert len(quick("run", "trpo", callback=intrude).progress) == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_a_full_disk_keeps_the_previous_policy():
    with pytest.raises(SafePOError, match="No space left"):
        quick(
            "run",
            "trpo",
            callback=lambda row: Path("run/.policy.safetensors.partial").symlink_to("/dev/full"),
        )
    assert safe_po.load_policy("run").act([1.0]).any()
