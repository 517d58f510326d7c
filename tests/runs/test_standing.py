"""A verdict stands only while what it judged does, and finished work is never lost."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

import safe_po
from helpers import contents, quick
from safe_po import InputError, SafePOError, SafePOWarning, load_run
from safe_po.cli import main
from safe_po.runs import files
from toys import Scripted

FIXTURES = Path(__file__).parents[1] / "fixtures"
PROJECT = {
    "costs.py": "from kit{n}.size import SIZE\ndef own(step):\n    return SIZE\n",
    "kit{n}/__init__.py": "",
    "kit{n}/size.py": "from .deep import SIZE\n",
    "kit{n}/deep.py": "SIZE = 0.1\n",
}
LIMITS = {"limit": {"cost": None, "own": 5}, "eval_episodes": 40}


@pytest.fixture
def project(request):
    """The deepest module of a cost that has been trained on, in project/runs/a."""
    n = abs(hash(request.node.name))  # or Python would keep another test's package
    for name, text in PROJECT.items():
        path = Path("project", name.format(n=n))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.format(n=n))
    quick("project/runs/a", "trpo", cost="project/costs.py:own", **LIMITS)
    return Path("project", f"kit{n}", "deep.py")


def verdicts(run, name="own"):
    return [result.constraints[name].verdict for result in run.evaluation.values()]


def test_an_edit_at_any_depth_puts_it_out_of_date_for_every_command(project, capfd):
    opened = load_run("project/runs/a")
    project.write_bytes(project.read_bytes().replace(b"\n", b"\r\n"))
    assert verdicts(opened) == ["met", "met"]
    project.write_text("SIZE = 0.9\n")
    assert verdicts(opened) == verdicts(load_run("project/runs/a")) == ["undecided", "undecided"]
    for command in ("resume project/runs/a", "train --resume --out project/runs/a"):
        assert main(command.split()) == 0
        printed = capfd.readouterr().out
        assert ("Out of date: deep.py changed" in printed, "MET" in printed) == (True, False)
    with pytest.warns(SafePOWarning, match="deep.py changed"):
        safe_po.evaluate(opened, episodes=1)

    quick("project/runs/b", "trpo", cost="project/costs.py:own", seed=1, **LIMITS)
    groups = {group.seeds[0]: group for group in safe_po.compare("project/runs").groups}
    assert [groups[seed].seeds_met["stochastic"] for seed in (0, 1)] == [0, 1]
    assert ["out of date" in groups[seed].label for seed in (0, 1)] == [True, False]


@pytest.mark.parametrize("part", ["policy", "env", "costs"])
def test_another_policy_or_edited_settings_put_it_out_of_date(part):
    run = quick("run", "trpo", limit=50, eval_episodes=40)
    if part == "policy":
        shutil.copy(quick("other", "trpo", seed=1).path / files.POLICY, "run")
    else:
        edit = (
            {"env_arg": {"horizon": 99}}
            if part == "env"
            else {"constraints": [run.config["constraints"][0] | {"cost": "info:second"}]}
        )
        Path("run/config.json").write_text(json.dumps(run.config | edit))
    assert f"Out of date: the {part} changed" in str(load_run("run"))


SCRIPT = """import safe_po
SIZE = {}
def own(step):
    return SIZE
options = dict(steps=1, num_envs=2, workers=1, eval_episodes=40, quiet={})
safe_po.train("trpo", "Queue-v0", cost=own, limit=dict(own=50), out="run", **options)
"""


@pytest.mark.slow
def test_a_cost_in_the_main_script_follows_its_definitions_and_not_the_rest():
    Path("script.py").write_text(SCRIPT.format(0.1, True))
    subprocess.run([sys.executable, "script.py"], check=True)
    Path("script.py").write_text(SCRIPT.format(0.1, False))
    assert verdicts(load_run("run")) == ["met", "met"]
    Path("script.py").write_text(SCRIPT.format(9, True))
    assert "Out of date: script.py changed" in str(load_run("run"))


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_project_that_is_moved_or_cloned_uses_its_own_code(project, move):
    move("project", "elsewhere")
    if project.exists():
        Path("project/costs.py").write_text("raise SystemExit('the old place')")
    with warnings.catch_warnings(action="error", category=SafePOWarning):
        assert verdicts(load_run("elsewhere/runs/a")) == ["met", "met"]
        assert safe_po.evaluate("elsewhere/runs/a", episodes=1).constraints["own"].mean == pytest.approx(1)
        run = safe_po.resume("elsewhere/runs/a", steps=800, quiet=True)
    assert run.config["constraints"][1]["cost"] == f"{Path('elsewhere/costs.py').resolve()}:own"


def test_a_run_that_moves_alone_still_finds_its_code_and_one_without_it_says_so(project):
    shutil.move("project/runs/a", "alone")
    assert safe_po.evaluate("alone", episodes=1).constraints["own"].mean == pytest.approx(1)
    quick("bare", "trpo", "Queue-v0", cost="project/costs.py:own", limit={"own": 50})
    shutil.rmtree("project")
    assert "was not checked for changes" in str(load_run("bare"))


def test_a_run_of_the_first_format_says_that_it_has_no_record():
    assert "made by an old version" in str(load_run(FIXTURES / "format_1" / "run"))


def test_a_stored_project_of_format_2_stands_evaluates_resumes_and_reports():
    folder = Path(shutil.copytree(FIXTURES / "format_2", "project"), "runs", "run")
    run = load_run(folder)
    assert (verdicts(run, "turning"), len(run.saved_evaluations)) == (["met", "met"], 1)
    assert "not checked" not in str(run)
    again = safe_po.evaluate(folder, episodes=40, workers=1)
    assert again.return_.mean == pytest.approx(run.evaluation["stochastic"].return_.mean, rel=0.01)
    assert len(safe_po.resume(folder, steps=1040, quiet=True).progress) == 4
    assert len(safe_po.compare(folder).groups) == 1


def test_only_the_first_saved_evaluation_can_settle_an_open_verdict():
    env = Scripted(lambda env: {"cost": float(env.luck < 0.2)}, horizon=1)
    run = quick("run", "trpo", env, limit=0.3, worst=1, eval_episodes=4)

    def counted(**options):
        safe_po.evaluate(run, save=True, workers=1, quiet=True, **options)
        result = load_run("run").evaluation["stochastic"]
        return result.episodes, result.constraints["cost"].verdict

    assert counted(episodes=400) == counted(episodes=500) == (400, "met")
    assert safe_po.compare("run").groups[0].seeds_met["stochastic"] == 1
    Path("run", files.SAVED_EVALUATIONS).unlink()
    assert counted(episodes=5) == counted(episodes=400) == (5, "undecided")
    assert [each.episodes for each in load_run("run").saved_evaluations] == [5, 400]
    with pytest.raises(InputError, match="run's own environment, costs, limits"):
        counted(limit=0.9)
    assert not safe_po.resume(run, steps=800, quiet=True).saved_evaluations


def test_a_saved_evaluation_judges_edited_code_afresh(project):
    Path("project/costs.py").write_text("def own(step):\n    return 0.9\n")
    assert main(["eval", "project/runs/a", "--save", "--episodes", "auto", "--workers", "1"]) == 0
    assert verdicts(load_run("project/runs/a")) == ["not met", "undecided"]


@pytest.mark.parametrize("fault", [float("nan"), KeyboardInterrupt])
def test_an_extension_that_fails_in_its_first_batch_loses_nothing(fault):
    def cost(step):
        if fault is KeyboardInterrupt:
            raise fault
        return fault

    quick("run", "trpo", constraints=[safe_po.Constraint("cost", cost=lambda step: 0.1, limit=5)])
    Path("run/policy.onnx").write_text("exported")
    before = contents("run")
    with pytest.raises((InputError, KeyboardInterrupt)):
        safe_po.resume("run", steps=1200, constraints=[safe_po.Constraint("cost", cost=cost)], quiet=True)
    assert contents("run") == before


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
@pytest.mark.parametrize("how", [{"overwrite": True}, {"resume": True, "steps": 1200}])
def test_a_disk_that_fills_while_a_run_is_replaced_leaves_the_old_one_whole(how):
    quick("run", "trpo")
    before = contents("run")
    Path(f"run/..{files.POLICY}.next.partial").symlink_to("/dev/full")
    with pytest.raises(SafePOError, match="No space left"):
        quick("run", "trpo", **how)
    assert contents("run") == before


def test_a_worst_case_may_be_declared_after_training_and_never_lowered():
    never = {"limit": {"cost": None, "never": 5}, "eval_episodes": 30}
    never["constraints"] = [safe_po.Constraint("never", cost=lambda step: 0)]
    run = quick("run", **never)
    assert "A cost never occurred" in safe_po.compare(run).conclusions[0].text
    safe_po.evaluate(run, worst={"never": 10}, deterministic=True, save=True, quiet=True)
    assert load_run("run").evaluation["deterministic"].constraints["never"].verdict == "met"
    with pytest.raises(InputError, match="--save works only"):
        safe_po.evaluate(quick("declared", worst={"never": 1e6}, **never), worst={"never": 10}, save=True)
