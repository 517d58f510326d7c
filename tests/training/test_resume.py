import json
import shutil
from pathlib import Path

import gymnasium
import pandas
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from safetensors import safe_open
from safetensors.numpy import save_file
from torch import nn

import safe_po
import toys
from benchmarks import kills
from benchmarks.outcome import outcome
from helpers import StopError, contents, quick, stop_at
from safe_po import Agent, Constraint, InputError, SafePOError, SafePOWarning, load_run, resume
from safe_po.cli import main
from safe_po.runs import files
from safe_po.runs.checkpoint_file import Checkpoint
from safe_po.runs.writer import RunWriter
from safe_po.settings.algorithms import ALGORITHMS
from toys import HOPPER, Reach, Shows

SCRIPTS = Path(__file__).parents[2] / "scripts"
PLAIN = {"limit": 5, "steps": 1200}


@pytest.fixture
def stopped(checkpoint_at):
    """A run of 6 iterations that died after the fourth, with a checkpoint from the second."""
    checkpoint_at(1, 2, 5)
    with pytest.raises(StopError):
        quick("run", **PLAIN, callback=stop_at(4))
    return Path("run")


def encoder(inputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.Tanh())


def mixed():
    observations = Dict(level=Box(0, 9, (2,)), mode=Discrete(3))
    return Shows(observations, MultiDiscrete([2, 3]), lambda obs, action: float(action[1] == obs["mode"]))


CASES = {
    **{algo: {"algo": algo, "limit": 4} for algo in ALGORITHMS},
    "kl surrogate and PID": {"algo": "ppo-lag", "limit": 4, "surrogate": "kl", "kd": 1},
    "textbook": {"algo": "focops", "limit": 4, "textbook": True, "lr": 0.01},
    "own algorithm": {"algo": f"{SCRIPTS}/examples/crpo.py:CRPO", "limit": 4, "tolerance": 0.1},
    "own network": {"limit": 4, "network": encoder},
    "float64, squashed and fixed scaling": {"limit": 4, "float64": True, "squash": True, "scaling": "ranges"},
    "built-in robot": {"env": HOPPER, "cost": toys.effort, "limit": {"effort": 9}, "metric": "x_velocity"},
    "circle": {"env": "PointCircle-v0", "batch_size": 260, "steps": 1300},
    "tabular with Q critics": {"env": "Workshop-v0", "critic": "q"},
    "gymnasium": {
        "env": "Hopper-v5",
        "constraints": [Constraint("late", cost=lambda step: step.t / 9, limit=9)],
    },
    "dict and choices": {"algo": "ppo", "env": mixed},
    "instance": {"env": Reach(horizon=5), "limit": 2, "discount": 0.9},
    "safety-gymnasium": {"env": "SafetyPointCircle1-v0", "num_envs": 1, "max_episode_steps": 50, "steps": 200}
    | {"batch_size": 50, "eval_episodes": 1},
}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_ends_bit_for_bit_like_an_unbroken_one(case, checkpoint_at):
    options = {"steps": 1200} | CASES[case]
    checkpoint_at(1, 2)
    # What a kill after the third iteration would leave.
    quick(
        "whole", **options, callback=lambda row: row["iteration"] != 3 or shutil.copytree("whole", "broken")
    )
    seen = []
    quick("broken", **options, resume=True, callback=lambda row: seen.append(row["iteration"]))
    assert seen[0] == 3
    assert outcome("broken") == outcome("whole")


@pytest.mark.parametrize(
    ("saving", "iteration", "expected"),
    [(0.025, 1, [1, 4, 7, 10, 12]), (1, 2, [1, 6, 11, 12]), (1, 20, list(range(1, 13)))],
    ids=["1% of the time", "every 10 seconds", "every iteration"],
)
def test_checkpoints_come_first_and_last_and_as_their_cost_allows(
    saving, iteration, expected, clock, monkeypatch
):
    spent, saved, record = [], [], RunWriter.record_checkpoint

    def timed(writer, state, steps):
        record(writer, state, steps)
        spent.append(saving)
        saved.append(steps // 200)

    clock.monotonic = lambda: sum(spent)
    monkeypatch.setattr(RunWriter, "record_checkpoint", timed)
    quick("run", limit=9, steps=2400, eval_episodes=0, callback=lambda row: spent.append(iteration))
    assert saved == expected


def test_the_command_resumes_with_other_workers_and_then_does_nothing(stopped, capfd):
    assert "safe-po resume" in str(load_run(stopped))
    assert main(["resume", "run", "--workers", "2"]) == 0
    printed = capfd.readouterr()
    assert "1,200 steps, of which 400 are done" in printed.err
    assert "limit is 5" in printed.out
    assert outcome("run") == outcome(quick("whole", **PLAIN).path)
    assert load_run("run").progress["seconds"].is_monotonic_increasing
    before = contents("run")
    assert main(["resume", "run"]) == main(["train", "--resume", "--out", "run"]) == 0
    assert capfd.readouterr().out == 2 * printed.out
    assert contents("run") == before


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
@pytest.mark.parametrize("cost", ["costs.py:fast", "info:reward_dist"])
@pytest.mark.parametrize(
    "command",
    [
        "resume run --steps 800",
        "train --resume --out run --steps 800",
        "train --config run/config.json --out run --overwrite --steps 800",
    ],
)
def test_a_run_whose_only_cost_is_its_users_goes_on_from_its_folder_alone(cost, command):
    Path("costs.py").write_text("def fast(step):\n    return abs(step.next_obs[6]) > 1\n")
    before = quick("run", env="Reacher-v5", cost=cost, limit=5, steps=400, eval_episodes=0).config
    assert main(command.split()) == 0
    assert load_run("run").config["constraints"] == before["constraints"]
    assert load_run("run").progress["steps"].iloc[-1] == 800


def test_half_a_row_and_line_ends_from_another_system_are_cut_away(stopped):
    for name in files.LOGS:
        (stopped / name).write_bytes((stopped / name).read_bytes().replace(b"\n", b"\r\n") + b"5,10")
    whole, resumed = quick("whole", **PLAIN), resume(stopped, quiet=True)
    assert outcome(resumed.path)[0] == outcome(whole.path)[0]
    assert (stopped / "episodes.csv").read_text() == (whole.path / "episodes.csv").read_text()


def test_a_log_keeps_its_columns_when_a_later_release_has_other_diagnostics(stopped):
    log = Path(stopped, "progress.csv")
    older = pandas.read_csv(log).drop(columns="kl").assign(retired=7)
    older.to_csv(log, index=False)
    progress = resume(stopped, quiet=True).progress
    assert list(progress) == list(older)
    assert progress["retired"].isna().iloc[-1]
    assert progress["entropy"].tolist() == pytest.approx(quick("whole", **PLAIN).progress["entropy"].tolist())


@pytest.mark.slow
@pytest.mark.parametrize("eval_episodes", [0, 4])
def test_a_fault_before_any_one_write_loses_nothing(eval_episodes, checkpoint_at, monkeypatch):
    checkpoint_at(1, 2)
    options = {"limit": 9, "steps": 400, "eval_episodes": eval_episodes, "resume": True}
    expected, write, writes = outcome(quick("whole", **options).path), files.write_whole, []
    monkeypatch.setattr(
        files, "write_whole", lambda *given, **more: (writes.append(0), write(*given, **more))
    )
    quick("counted", **options)
    assert len(writes) >= 6
    for fatal in range(len(writes)):
        left = iter(range(fatal, -99, -1))

        def failing(*given, left=left, **more):
            if next(left) == 0:
                raise StopError
            write(*given, **more)

        monkeypatch.setattr(files, "write_whole", failing)
        with pytest.raises(StopError):
            quick(f"run{fatal}", **options)
        assert outcome(quick(f"run{fatal}", **options).path) == expected
        assert Checkpoint.read(Path(f"run{fatal}", files.CHECKPOINT)).steps == 400


@pytest.mark.slow
def test_real_kills_some_during_a_checkpoint():
    result = kills.check(kills=3, steps=8000, seed=0)
    assert result.identical == 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's always-full device")
def test_a_disk_that_fills_during_a_checkpoint_keeps_the_previous_one(checkpoint_at):
    def fill(row):
        if row["iteration"] == 2:
            Path("run/.checkpoint.safetensors.partial").symlink_to("/dev/full")

    checkpoint_at(1, 3)
    with pytest.raises(SafePOError, match="No space left"):
        quick("run", **PLAIN, callback=fill)
    assert outcome(resume("run", quiet=True).path) == outcome(quick("whole", **PLAIN).path)


def test_an_extension_keeps_the_past_and_never_shows_the_old_verdict():
    first = quick("run", limit=5)
    old_verdict = Path("run/evaluation.json").read_bytes()
    with pytest.raises(StopError):
        resume("run", steps=1200, callback=stop_at(4), quiet=True)
    Path("run/evaluation.json").write_bytes(old_verdict)
    assert load_run("run").evaluation is None
    with pytest.raises(InputError, match="evaluation is of step 600"):
        safe_po.compare("run")
    run = quick("run", limit=5, resume=True)  # the job's first command, requeued
    assert (run.config["steps"], run.config["batch_size"]) == (1200, 200)
    assert run.progress[:3].equals(first.progress)
    assert json.loads(Path("run/evaluation.json").read_text())["steps"] == 1200
    assert run.progress["kl"][3] > run.progress["kl"][2]  # the schedule is that of the new total
    with pytest.raises(InputError, match="has 1,200 already"):
        resume("run", steps=800)


def test_a_run_that_a_callback_ended_goes_on_and_keeps_what_it_could_not_store():
    options = {"env": lambda: Reach(), "constraints": [Constraint("cost", cost=lambda step: 0.4, limit=5)]}
    run = quick("run", **options, callback=lambda row: row["iteration"] < 2)
    with pytest.raises(InputError, match=r"resume\(run, env="):
        resume("run")
    with pytest.raises(InputError, match="cost 'cost' was a lambda"):
        resume("run", env=Reach)
    assert outcome(resume(run, quiet=True).path) == outcome(quick("whole", **options).path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "--seed 0, not 1"),
        ({"limit": 6}, "for 'cost' the limit 5.0, not 6.0"),
        ({"algo": "ppo-lag"}, "--algo cpo, not ppo-lag"),
        ({"cost": toys.effort, "limit": {"effort": 3}}, "the costs"),
        ({"env": type("Other", (Reach,), {})}, "--env Reach, not Other"),
        ({"algo": type("Mine", (), {"update": print})}, "--algo cpo, not Mine"),
        ({"init": "elsewhere"}, "--init None, not .*elsewhere"),
        ({"overwrite": True}, "Give one of them"),
    ],
)
def test_resuming_with_other_settings_is_refused(stopped, change, message):
    before = contents(stopped)
    with pytest.raises(InputError, match=message):
        quick(stopped, **PLAIN | change, resume=True)
    assert contents(stopped) == before


def test_a_command_is_accepted_again_whole_or_in_part():
    Path("base.toml").write_text("limit = 5")
    first = {
        "config": "base.toml",
        "cost": toys.effort,
        "limit": {"effort": 9},
        "textbook": True,
        "init": "source",
    }
    quick("source", "trpo")
    with pytest.raises(StopError):
        quick("run", **first, max_kl=0.05, log_std=-1, callback=stop_at(1))
    shutil.rmtree("source")
    config = quick("run", **first, resume=True, track="tensorboard").config
    assert (config["max_kl"], config["log_std"], config["track"]) == (0.05, -1, ["tensorboard"])


def newer(path):
    with safe_open(path, "numpy") as file:
        about = json.loads(file.metadata()["safe_po"]) | {"format_version": 4}
    save_file({}, path, {"safe_po": json.dumps(about)})


def oversized(path):
    with path.open("r+b") as file:
        file.truncate(files.MAX_ARRAY_BYTES + 1)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("checkpoint.safetensors", newer, "checkpoint.safetensors has format version 4.*Upgrade"),
        ("checkpoint.safetensors", oversized, "over the 2,000,000,000 bytes"),
        ("checkpoint.safetensors", lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        ("checkpoint.safetensors", Path.unlink, "has no checkpoint"),
        ("episodes.csv", lambda path: path.write_bytes(path.read_bytes()[:200]), "no longer has the 40"),
        ("config.json", lambda path: path.write_text(path.read_text().replace("steps", "s")), "damaged"),
        ("config.json", lambda path: path.write_text(path.read_text().replace(" 64", " 8")), "does not fit"),
    ],
)
def test_a_run_that_cannot_go_on_is_refused_and_kept(stopped, name, damage, message):
    damage(stopped / name)
    before = outcome(stopped)
    with pytest.raises(InputError, match=message):
        resume(stopped)
    assert outcome(stopped) == before


def test_code_may_move_and_a_warm_starts_source_may_go_but_an_edit_is_told():
    Path("old").mkdir()
    Path("old/costs.py").write_text("def push(step):\n    return float(step.action[0] > 0)\n")
    options = {"cost": "old/costs.py:push", "limit": {"cost": 5, "push": 5}, "init": quick("source", "trpo")}
    quick("whole", **options)
    with pytest.raises(StopError):
        quick("run", **options, callback=stop_at(1))
    shutil.rmtree("source")
    Path("old").rename("new")
    with Path("new/costs.py").open("a") as file:
        file.write("# edited\n")
    with pytest.warns(SafePOWarning, match=r"the file of .*costs\.py:push changed"):
        run = quick("run", cost="new/costs.py:push", resume=True)
    assert outcome("run")[:-1] == outcome("whole")[:-1]
    ours, theirs = (json.loads(outcome(folder)[-1]) for folder in ("run", "whole"))
    assert ours.pop("basis") != theirs.pop("basis")  # each records the code that it judged
    assert ours == theirs
    assert Path(run.config["init"]).name == "source"
    assert safe_po.evaluate("run", episodes=2, workers=1).constraints["push"].limit == 5


def test_tensorboard_has_each_row_once_after_a_resume(checkpoint_at):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    checkpoint_at(1)
    with pytest.raises(StopError):
        quick("run", limit=5, track="tensorboard", callback=stop_at(2))
    resume("run", quiet=True)
    events = EventAccumulator("run/tensorboard").Reload()
    assert [event.step for event in events.Tensors("return")] == [200, 400, 600]


def test_an_agent_resumes():
    def play(out, updates=None):
        env, options = Reach(), {"steps": 600, "batch_size": 200, "eval_episodes": 2, "quiet": True}
        with Agent(
            "cpo", env.observation_space, env.action_space, limit=5, out=out, resume=True, **options
        ) as agent:
            while not agent.done and updates != 0:
                obs, ended = env.reset(seed=0)[0], False
                while not ended:
                    obs, reward, _, ended, info = env.step(agent.act(obs))
                    if agent.observe(obs, reward, False, ended, info) and updates:
                        updates -= 1
        return agent.run.path

    play("run", updates=1)
    assert outcome(play("run")) == outcome(play("whole")) == outcome(play("run"))


def test_state_that_would_need_a_pickle_is_refused_at_the_first_checkpoint():
    class Keeps:
        def __init__(self, policy, settings):
            pass

        def update(self, batch):
            pass

        load_state_dict = update

        def state_dict(self):
            return {"space": gymnasium.spaces.Discrete(2)}

    with pytest.raises(InputError, match="cannot hold the Discrete"):
        quick("run", Keeps, limit=5)
