import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import safe_po
import toys
from benchmarks.outcome import outcome
from helpers import SAFE_PO, contents, is_alive, quick, wait_until
from safe_po import Constraint, InputError, SafePOWarning, sweep
from safe_po.cli import main
from safe_po.cli.parser import own_algorithms, parse
from safe_po.planning.training import make_plan
from toys import HOPPER, Reach

REACH = f"{toys.__file__}:Reach"
SMALL = {"steps": 600, "batch_size": 200, "num_envs": 4, "eval_episodes": 8}
CRPO = f"{Path(__file__).parents[2]}/scripts/examples/crpo.py:CRPO"


def dry(capfd, *arguments):
    """The plan that each printed command would carry out."""
    assert main(["sweep", *arguments, "--out", "out", "--dry-run"]) == 0
    assert not Path("out").exists()
    commands = [shlex.split(line)[1:] for line in capfd.readouterr().out.splitlines()]
    options = [parse(argv, own_algorithms(argv)) for argv in commands]
    return [make_plan({key: value for key, value in each.items() if key != "command"}) for each in options]


@pytest.mark.slow
def test_each_run_is_the_one_that_train_gives_and_a_second_sweep_trains_only_what_is_new(capfd):
    options = {"limit": [4, 6], "out": "out", "lr": 0.01, **SMALL}
    first = sweep(["cpo", "ppo-lag"], Reach, seeds=[3], **options)
    assert (len(first.runs), first.failed) == (4, [])
    alone = quick("alone", "ppo-lag", limit=6, seed=3, lr=0.01)
    assert outcome(first.runs[-1].path) == outcome(alone.path)
    assert len(json.loads(Path("out/report/summary.json").read_text())["groups"]) == 4
    assert str(first.report) in capfd.readouterr().err

    before = [contents(run.path) for run in first.runs]
    second = sweep("cpo", Reach, seeds=range(3, 5), **SMALL, limit=6.0, out="out")
    assert "1 of 2 runs to do" in capfd.readouterr().err
    assert [contents(run.path) for run in first.runs] == before
    assert [group.seeds for group in second.comparison.groups] == [[3, 4]]


@pytest.mark.slow
def test_runs_that_fail_or_crash_stop_no_other(capfd):
    Path("envs.py").write_text(
        "import os\nfrom toys import Reach\n"
        "class Raises(Reach):\n    def step(self, action):\n        return 1 / 0\n"
        "def crashes():\n    os.kill(os.getpid(), 9)\n"
    )
    envs = ["envs.py:Raises", "envs.py:crashes", REACH]
    flags = "--algo cpo --limit 5 --steps 400 --batch-size 200 --eval-episodes 4 --out out"
    assert main(["sweep", "--env", *envs, *flags.split()]) == 1
    printed = capfd.readouterr()
    for part in (
        "2 of 3 runs failed",
        "ZeroDivisionError",
        "envs.py, line 5",
        "killed by SIGKILL",
        "Report:",
    ):
        assert part in printed.out
    assert "Traceback" not in printed.err


@pytest.mark.slow
def test_closures_reach_the_runs_and_stay_with_the_results():
    size = 0.25
    constraints = [Constraint("cost", cost=lambda step: size, limit=5)]
    envs = [lambda: Reach(horizon=4), lambda: Reach(horizon=8)]
    result = sweep("cpo", envs, constraints=constraints, out="out", quiet=True, **SMALL)
    costs = [safe_po.evaluate(run, episodes=2, workers=1).constraints["cost"].mean for run in result.runs]
    assert costs == [1, 2]
    assert len(result.comparison.groups) == 2
    with pytest.warns(SafePOWarning, match="known only by its name"):
        sweep("cpo", envs, constraints=constraints, out="out", quiet=True, **SMALL)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_stopped_sweep_leaves_no_process_and_goes_on_from_its_checkpoints(sent, capfd):
    flags = "--algo cpo --seeds 0 --limit 5 --steps 8000 --batch-size 400 --eval-episodes 4 --out out"
    command = [*SAFE_PO, "sweep", "--env", REACH, *flags.split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: list(Path("out").glob("*/*/checkpoint.safetensors")))
        children = psutil.Process(process.pid).children(recursive=True)
        with pytest.raises(InputError, match="Another process"):
            sweep("cpo", HOPPER, out="out")
        process.send_signal(sent)
        assert "Traceback" not in process.stderr.read()
    wait_until(lambda: not any(map(is_alive, children)))
    assert main(command[len(SAFE_PO) :]) == 0
    assert "8,000 steps, of which" in capfd.readouterr().err
    whole = safe_po.train("cpo", REACH, limit=5, steps=8000, batch_size=400, eval_episodes=4, workers=1)
    assert outcome(*Path("out").glob("*/seed0")) == outcome(whole.path)


@pytest.mark.slow
def test_the_manuals_slurm_line_trains_a_run_that_the_sweep_then_skips():
    page = (Path(__file__).parents[2] / "docs" / "comparing.md").read_text(encoding="utf-8")
    wrapped = re.search("--wrap '(.*)'", page)[1]
    options = {"seeds": [0, 1], "limit": 5, "label": "it's $HOME", "out": "my runs", **SMALL}
    Path("commands.txt").write_text(str(sweep("cpo", REACH, dry_run=True, **options)))
    node = {"SLURM_ARRAY_TASK_ID": "2", "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    subprocess.run(["sh", "-c", wrapped], env=os.environ | node, check=True)
    before = contents(*Path("my runs").absolute().glob("*/seed1"))
    (run,) = sweep("cpo", REACH, **options | {"seeds": 1}).runs
    assert (run.config["seed"], run.config["label"]) == (1, "it's $HOME")
    assert contents(run.path) == before


def test_lists_of_any_setting_apply_to_the_algorithms_that_take_them(capfd):
    flags = (
        "--lr 0.1 1e-2 --tolerance 0.5 --hidden 8,8 16 --log-std -1 --textbook false true --no-skip-inactive"
    )
    plans = dry(capfd, "--algo", "ppo-lag", CRPO, "--env", HOPPER, "--seeds", "1", "0", *flags.split())
    assert len({plan.out for plan in plans}) == len(plans) == 2 * 2 * 2 * (2 + 1)
    assert [plan.run.seed for plan in plans] == 12 * [1] + 12 * [0]
    assert {(plan.learning.hidden, plan.learning.log_std) for plan in plans} == {((8, 8), -1), ((16,), -1)}
    assert {plan.run.textbook for plan in plans} == {False, True}
    assert not any(plan.config()["skip_inactive"] for plan in plans)
    assert {plan.config().get("lr") for plan in plans} == {0.1, 0.01, None}


def test_none_is_a_value_of_the_final_noise(capfd):
    plans = dry(capfd, "--algo", "cpo", "--env", HOPPER, "--final-log-std", "None", "-3")
    assert {plan.learning.final_log_std for plan in plans} == {None, -3}


def test_values_of_one_name_are_alternatives_and_text_stays_text(capfd):
    label = "-$(touch x); 'it' \"is\""
    flags = "--algo cpo --cost info:second --limit cost=1 second=none cost=2 --hidden 8 4"
    flags += " --env-arg horizon=3 horizon=4"
    plans = dry(capfd, *flags.split(), "--env", REACH, f"--label={label}")
    seen = {
        (plan.problem.env.arguments["horizon"], *(cost.limit for cost in plan.problem.costs))
        for plan in plans
    }
    assert seen == {(3, 1, None), (3, 2, None), (4, 1, None), (4, 2, None)}
    assert {(plan.run.label, plan.learning.hidden) for plan in plans} == {(label, (8, 4))}


FILE = f"""algo = ["cpo", "TRPO_lag"]
env = "{HOPPER}"
Seeds = [0, 1]
steps = 1e4
max-kl = [0.01, 0.02]
limit = {{ cost = [0, 25] }}
"""


@pytest.mark.parametrize("saved", [FILE.encode(), FILE.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_file_gives_the_same_runs_as_flags_and_a_flag_beats_it(saved, capfd):
    Path("sweep.toml").write_bytes(saved)
    flags = "--algo cpo trpo-lag --seeds 5 --steps 10000 --max-kl 1e-2 0.02 --limit cost=0 cost=25.0"
    from_file = dry(capfd, "--config", "sweep.toml", "--seeds", "5")
    from_flags = dry(capfd, *flags.split(), "--env", HOPPER)
    assert len(from_file) == 8
    assert {plan.out: plan.config() for plan in from_file} == {plan.out: plan.config() for plan in from_flags}


def test_tables_reach_the_commands_and_a_runs_config_is_replayed_over_seeds(capfd):
    Path("sweep.toml").write_text(
        f'algo = "cpo"\nenv = "{REACH}"\nscaling = {{ mean = 1, std = 2 }}\nlimit = ["cost=5"]\n'
        '[[constraints]]\nname = "other"\ncost = "info:second"\nlimit = 3\n'
    )
    (plan,) = dry(capfd, "--config", "sweep.toml")
    assert ([cost.limit for cost in plan.problem.costs], plan.start.scaling.stored["std"]) == ([5, 3], [2])
    run = quick("run", limit=5, hidden=[4, 4])
    plans = dry(capfd, "--config", "run/config.json", "--seeds", "0", "1")
    assert json.loads(json.dumps([plan.config() for plan in plans])) == [run.config, run.config | {"seed": 1}]
    quick("run", limit=2, overwrite=True)
    assert dry(capfd, "--config", "run/config.json")[0].out != plans[0].out


def test_flags_add_to_a_files_costs_and_a_repeated_flag_adds_alternatives(capfd):
    Path("sweep.toml").write_text('cost = ["info:x_velocity"]\nlimit = { x_velocity = 1 }')
    flags = "--cost info:velocity --limit velocity=2 --hidden 8 8 --hidden 4 --float64 --float64 false"
    plans = dry(capfd, "--algo", "cpo", "--env", HOPPER, "--config", "sweep.toml", *flags.split())
    assert [cost.limit for cost in plans[0].problem.costs] == [25, 1, 2]
    seen = [(plan.learning.hidden, plan.learning.float64) for plan in plans]
    assert seen == [((8, 8), True), ((8, 8), False), ((4,), True), ((4,), False)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("seedz = [1]", "no setting 'seedz'. Did you mean seeds?"),
        ("max_kll = 1", "Did you mean max_kl?"),
        ("lr = 0.1", "--lr is a setting of"),
        ('max_kl = [0.1, "big"]', "--max-kl cannot be 'big'"),
        ("limit = [1, nan]", "--limit cannot be nan"),
        ("seeds = []", "empty list"),
        ('seeds = "0 1"', "--seeds cannot be '0 1'"),
        ("seed = 1\nseeds = [2, 3]", "Both seed and seeds"),
        ("workers = [1, 2]", "takes one value"),
        ("overwrite = true", "always resumes"),
        ("limit = { csot = 5 }", "Did you mean cost?"),
        (f'cost = "{toys.__file__}:efort"', "Did you mean effort?"),
        ('init = "nowhere"', "is not a run"),
        ('cost = "nowhere.py:f"', "There is no file"),
        ('env = ["SafetyHoperVelocity-v1"]', f"Did you mean {HOPPER}?"),
        ('ray = "local"', "--ray cannot be 'local'"),
        (
            f"seeds = {list(range(999))}\nsteps = {list(range(1, 999))}",
            "997,002 runs, and a sweep takes 2,000",
        ),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_made(line, message, capfd):
    env = "" if line.startswith("env") else f'env = "{HOPPER}"'
    Path("sweep.toml").write_text(f'algo = "cpo"\n{env}\n{line}')
    assert main(["sweep", "--config", "sweep.toml", "--out", "out"]) == 2
    assert message in capfd.readouterr().err
    assert not Path("out").exists()
