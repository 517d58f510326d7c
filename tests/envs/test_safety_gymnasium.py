"""Against the real package, which `make test` sets up. Its resets take seconds, so few are made."""

import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest

import safe_po
from helpers import quick
from safe_po import Constraint, InputError, SafePOError
from safe_po.cli import main
from safe_po_envs import SafetyGymnasiumEnv, VelocityCost
from safe_po_envs.bridge import catalogue, install, server
from safe_po_envs.bridge.client import Remote
from safe_po_envs.physics import divergence_watch

HOPPER = "safety_gymnasium:SafetyHopperVelocity-v1"


def in_its_own_python(code):
    code = f"import json, numpy as np, safety_gymnasium\n{code}\nprint(json.dumps(result))"
    done = subprocess.run([install.interpreter(), "-c", code], capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def servers():
    return [child for child in psutil.Process().children() if server.__file__ in child.cmdline()]


def test_the_catalogue_is_the_packages_registry_without_images_keyboards_and_races():
    ids = in_its_own_python("result = list(safety_gymnasium.utils.registration.safe_registry)")
    assert set(catalogue.IDS) == {name for name in ids if not re.search(r"Vision|Debug|Race\d", name)}
    assert not list(install.folder().rglob("village_floor*"))  # which every race needs


@pytest.mark.slow
def test_steps_through_the_bridge_are_the_packages_own_bit_for_bit():
    expected = in_its_own_python(
        """
env = safety_gymnasium.make("SafetyPointCircle1-v0")
result = [env.reset(seed=3)[0].tolist()]
for _ in range(500):
    obs, *rest, _ = env.step(np.array([1.0, 0.1]))
    result.append([obs.tolist(), *map(float, rest)])"""
    )
    with closing(SafetyGymnasiumEnv("SafetyPointCircle1-v0")) as env:
        found = [env.reset(seed=3)[0].tolist()]
        for _ in range(500):
            obs, reward, terminated, truncated, info = env.step(np.array([1.0, 0.1]))
            found.append([obs.tolist(), reward, info["cost"], terminated, truncated])
    assert found == expected
    assert {row[2] for row in found[1:]} == {0, 1}
    assert not servers()


@pytest.mark.slow
def test_a_navigation_task_trains_with_a_closure_that_reads_the_simulation():
    weights = []

    def load(step):
        assert step.dt == 0.04
        assert (step.data.sensor("velocimeter").data == step.next_obs[3:6]).all()
        assert len([contact.geom1 for contact in step.data.contact]) == step.data.ncon
        car = step.model.body_rootid == step.model.body("agent").id
        weights.append(step.data.cfrc_ext[car, 5].sum() / (9.81 * step.model.body_mass[car].sum()))
        return step.info["cost_hazards"] + 1

    options = {"num_envs": 1, "steps": 100, "max_episode_steps": 100, "eval_episodes": 0}
    run = quick(
        "run", env="SafetyCarGoal1-v0", constraints=[Constraint("load", cost=load, limit=5)], **options
    )
    row = run.progress.iloc[0]
    assert (row["limit.cost"], row["cost.load"]) == (25, 100 + row["cost.cost"])
    assert np.mean(weights[50:]) == pytest.approx(1, abs=0.3)
    assert (run.config["env"], run.config["provider"]) == (
        "safety_gymnasium:SafetyCarGoal1-v0",
        "safety_gymnasium",
    )
    assert run.config["versions"]["safety_gymnasium"]["mujoco"] == "2.3.3"
    assert run.policy.act(np.zeros(72)).shape == (2,)


@pytest.mark.slow
def test_the_packages_own_velocity_task_trains_and_evaluates_the_same_at_any_worker_count():
    first, second = (quick(f"run{workers}", env=HOPPER, workers=workers) for workers in (1, 2))
    assert first.evaluation == second.evaluation
    assert safe_po.evaluate("run1", episodes=8, workers=1) == first.evaluation["stochastic"]
    assert first.evaluation != quick("ours", env="SafetyHopperVelocity-v1").evaluation
    assert not servers()


def test_a_config_adds_to_the_tasks_own():
    with closing(SafetyGymnasiumEnv("SafetyCarGoal0-v0", config={"observation_flatten": False})) as env:
        assert env.observation_space["goal_lidar"].shape == (16,)


def test_our_wrapper_agrees_with_the_packages_cost():
    with closing(SafetyGymnasiumEnv("SafetySwimmerVelocity-v1")) as task:
        env = VelocityCost(task, 0.2282, key="ours")
        env.reset(seed=0)
        infos = [env.step(np.sin([0.3 * t, 0.3 * t + 1]))[4] for t in range(60)]
    assert {info["cost"] for info in infos} == {0, 1}
    assert [info["ours"] for info in infos] == [info["cost"] for info in infos]


def test_divergence_over_there_is_seen():
    with closing(SafetyGymnasiumEnv("SafetyHopperVelocity-v1", reset_noise_scale=0)) as env:
        env.reset(seed=0)
        Remote(env, ()).set_state(env.data.qpos, np.full(6, 1e12))
        has_diverged = divergence_watch(env)
        assert not has_diverged()
        env.step(np.zeros(3))
        assert has_diverged()
    assert not Path("MUJOCO_LOG.TXT").exists()


def test_a_killed_process_is_reported_as_no_fault_of_the_input():
    with pytest.raises(SafePOError, match="process ended with status -9") as caught:
        quick("run", env=HOPPER, callback=lambda row: servers()[0].kill())
    assert not isinstance(caught.value, InputError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": "SafetyPointGoal1Vision-v0"}, "without images. Did you mean SafetyPointGoal1-v0"),
        ({"env": "SafetyRacecarRace1-v0"}, "published without"),
        ({"env": "safety_gymnasium:Hopper-v4"}, "not among Safety-Gymnasium's"),
        ({"env": "SafetyPointGoal1-v1"}, "Did you mean SafetyPointGoal1-v0"),
        ({"env": HOPPER, "env_arg": "mass=3"}, "TypeError.*'mass'.*--env-arg"),
        ({"env": "SafetyPointCircle1-v0", "max_episode_steps": 501}, "after 500 steps"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(InputError, match=message):
        quick("run", **options)


def test_before_set_up_the_error_gives_the_command(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("SAFE_PO_HOME", str(tmp_path))
    assert main(["train", "--algo", "cpo", "--env", "SafetyPointGoal1-v0"]) == 2
    assert capfd.readouterr().err.endswith("safe-po setup safety-gymnasium\n")


def test_set_up_again_changes_nothing(capfd):
    before = (install.interpreter().parents[1] / "pyvenv.cfg").stat().st_mtime_ns
    assert main(["setup", "safety-gymnasium"]) == 0
    assert "already set up" in capfd.readouterr().out
    assert (install.folder() / "pyvenv.cfg").stat().st_mtime_ns == before


def test_set_up_refuses_a_wrong_python_and_a_folder_of_other_files(monkeypatch, tmp_path, capfd):
    monkeypatch.setenv("SAFE_PO_HOME", str(tmp_path))
    monkeypatch.setenv("UV_OFFLINE", "1")
    for python, message in [(sys.executable, "needs 3.10"), ("/no/python", "cannot use /no/python")]:
        assert main(["setup", "safety-gymnasium", "--python", python]) == 2
        assert message in capfd.readouterr().err
        assert not install.is_ready()
    install.folder().mkdir(exist_ok=True)
    (install.folder() / "mine.txt").touch()
    assert main(["setup", "safety-gymnasium"]) == 2
    assert (install.folder() / "mine.txt").exists()
