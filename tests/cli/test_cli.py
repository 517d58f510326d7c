import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil
import pytest

import safe_po
import toys
from helpers import StopError, is_alive, stop_at, wait_until
from safe_po.cli import main
from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.fields import field_names
from safe_po_envs.tasks import TASKS

SCRIPTS = Path(__file__).parents[2] / "scripts"
SMALL = [
    "--env",
    toys.HOPPER,
    "--steps",
    "6e2",
    "--batch-size",
    "300",
    "--eval-episodes",
    "8",
    "--out",
    "run",
]


def cost(name):
    return ["--cost", f"{toys.__file__}:{name}", "--limit", f"{name}=900"]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["cpo", "ppo-lag", "trpo-lag"])
def test_each_script_trains_logs_plain_lines_and_ends_with_the_verdicts(algo):
    script = SCRIPTS / f"train_{algo.replace('-', '_')}.py"
    done = subprocess.run(
        [sys.executable, script, *SMALL, "--workers", "1"], capture_output=True, text=True, check=True
    )
    assert safe_po.load_run("run").config["algo"] == algo
    assert done.stdout == f"{safe_po.load_run('run')}\n"
    assert done.stdout.count("The limit is 25") == 2
    assert done.stdout.endswith(f"Run: {Path('run').absolute()}\n")
    assert "| return " in done.stderr
    assert "\x1b" not in done.stderr


@pytest.mark.slow
def test_a_terminal_gets_a_live_bar():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "safe_po", "train", "--algo", "cpo", *SMALL, "--workers", "1"]
    environment = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(ours, 4096):
                screen += chunk
    os.close(ours)
    assert process.returncode == 0
    for part in ("━", " left", "return ", "(limit 25)", "Deterministic actions"):
        assert part in screen.decode()


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_stdout_is_json_even_if_a_cost_prints(workers, capfd):
    assert main(["train", "--algo", "cpo", *SMALL, *cost("chatty"), "--workers", "1"]) == 0
    assert "printed" not in capfd.readouterr().out
    assert main(["eval", "run", "--json", "--episodes", "30", "--deterministic", "--workers", workers]) == 0
    out, err = capfd.readouterr()
    result = json.loads(out)
    assert "printed by Python" in err
    assert "printed by C" in err
    assert (result["episodes"], result["mode"]) == (30, "deterministic")
    assert result["return"]["ci"][0] < result["return"]["mean"] < result["return"]["ci"][1]
    chatty = result["constraints"]["chatty"]
    assert chatty["ci"][0] < chatty["mean"] <= chatty["ci"][1]
    assert (chatty["limit"], chatty["violation_rate"], chatty["verdict"]) == (900, 0, "met")


@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        (["--env", "SafetyHoper-v1"], ["no task", toys.HOPPER]),
        (["--stpes=5"], ["--stpes", "Did you mean --steps?"]),
        (["--ste", "5"], ["Did you mean --steps?"]),
        (["--seed"], ["--seed", "expected one argument"]),
        (["--limit", "nan"], ["--limit", "finite"]),
        (cost("raises"), ["'raises'", "LinAlgError", "in raises, ", "toys.py, line "]),
        (cost("not_a_number"), ["'not_a_number'", "NaN", "step 10", "of environment "]),
        (cost("nothing"), ["'nothing'", "gave None", "one finite number"]),
        (cost("array"), ["'array'", "an array of shape (4,)", "3 finite numbers"]),
        (["--cost", "broken.py:f", "--limit", "f=1"], ["SyntaxError", "broken.py, line 2"]),
    ],
)
def test_bad_input_exits_2_with_one_line_and_leaves_nothing(arguments, parts, capfd):
    Path("broken.py").write_text("\ndef f(:")
    assert main(["train", "--algo", "cpo", *SMALL, "--quiet", *arguments]) == 2
    out, err = capfd.readouterr()
    assert (out, err.splitlines()[1:]) == ("", [])
    assert [part for part in parts if part not in err] == []
    assert not Path("run").exists()


@pytest.mark.slow
def test_debug_shows_the_traceback_from_inside_the_worker(capfd):
    assert main(["train", "--algo", "cpo", *SMALL, *cost("raises"), "--workers", "2", "--debug"]) == 2
    assert "np.linalg.inv(np.zeros((2, 2)))" in capfd.readouterr().err


def test_eval_of_a_folder_that_is_no_run(capfd):
    assert main(["eval", "."]) == 2
    assert "is not a run" in capfd.readouterr().err


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "safe_po", "train", "--help-all"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--slack-share" in done.stdout
    assert "argparse" in imported
    assert not imported & {"torch", "mujoco", "scipy", "pandas"}


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda sent: sent.name)
def test_a_signal_leaves_a_usable_policy_a_resumable_run_and_no_worker(sent):
    command = [
        sys.executable,
        "-m",
        "safe_po",
        "train",
        "--algo",
        "cpo",
        *SMALL,
        "--steps",
        "1e6",
        "--workers",
        "2",
    ]
    # A shell's background jobs ignore SIGINT, and their children would inherit that.
    heed_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=heed_sigint) as process:
        assert any("| return" in line for line in process.stderr)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(sent)
        rest = process.stderr.read()  # ends only once every child has closed it too
    assert len(children) >= 2
    wait_until(lambda: not any(map(is_alive, children)))
    assert "Traceback" not in rest
    if sent != signal.SIGKILL:
        assert process.returncode == 1
        assert "The last policy is kept in run" in rest
    assert safe_po.load_policy("run").act([1.0] * 11).any()
    following = len(safe_po.load_run("run").progress) + 1
    with pytest.raises(StopError):
        safe_po.resume("run", workers=1, callback=stop_at(following))
    assert safe_po.load_run("run").progress["iteration"].tolist() == list(range(1, following + 1))


def test_list_shows_each_task_with_its_limit_and_each_algorithm(capfd):
    assert main(["list"]) == 0
    rows = {line.split()[0]: line for line in capfd.readouterr().out.splitlines() if line}
    assert {*TASKS, *ALGORITHMS} <= set(rows)
    assert "82.748, discount 0.99" in rows["HopperSpeed-v0"]
    assert "radius=15 wall=2.5 start=origin" in rows["PointCircle-v0"]


def test_a_reader_that_stops_early_causes_no_error():
    command = [sys.executable, "-m", "safe_po", "list"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_help_fits_a_screen_and_names_the_flag_that_shows_the_rest(command, capsys, monkeypatch):
    def shown(flag):
        with pytest.raises(SystemExit, match="0"):
            main([command, flag])
        return capsys.readouterr().out

    monkeypatch.setenv("COLUMNS", "80")
    short, full = shown("--help"), shown("--help-all")
    assert len(short.splitlines()) <= 30
    assert [
        flag for flag in ("--env", "--cost", "--limit", "--seed", "--out", "--help-all") if flag not in short
    ] == []
    names = (name for settings in ALGORITHMS.values() for name in field_names(settings))
    assert [name for name in names if f"--{name.replace('_', '-')}" not in full] == []
