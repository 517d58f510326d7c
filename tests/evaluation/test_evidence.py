"""What a verdict may rest on, and what an evaluation costs."""

import itertools
import json
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import safe_po
from helpers import SAFE_PO, quick
from safe_po import Agent, Constraint, InputError, SafePOWarning
from safe_po.cli import main
from safe_po.evaluation import sampled, sizing
from simulations import Field
from toys import Reach, Scripted, gentle

AUTO = {"eval_episodes": "auto", "steps": 200}


def costly_without_noise():
    """Where both of its actions are the same, a tenth of the episodes cost 90 more."""

    def script(env):
        env.first = env.first if env.t else env.action[0]
        is_same = env.t == 1 and abs(env.action[0]) < 1 and env.action[0] == env.first
        return {"cost": 0.05 + 90 * (is_same and env.luck < 0.1), "obs": 0.0}

    return Scripted(script, 2)


def test_the_costliest_episode_of_either_mode_is_assumed_by_both():
    run = quick("run", "trpo", costly_without_noise, limit=2, steps=1, batch_size=8, eval_episodes=64)
    result = run.evaluation["stochastic"].constraints["cost"]
    assert (max(result.values), result.worst, result.verdict) == (0.1, pytest.approx(90.1), "undecided")


def test_an_automatic_evaluation_goes_on_once_the_other_mode_has_refuted_it():
    result = quick("run", "trpo", costly_without_noise, limit=2, batch_size=8, **AUTO).evaluation[
        "stochastic"
    ]
    assert (result.constraints["cost"].worst, result.constraints["cost"].verdict) == (
        pytest.approx(90.1),
        "met",
    )
    assert result.episodes > 3.9 * 90 / 2


def test_a_saved_evaluation_that_refutes_a_met_takes_it_away():
    env = Scripted(lambda env: {"cost": 0.1 + 90 * (env.luck < 0.002)}, 1)
    run = quick("run", "trpo", env, limit=2, steps=1, batch_size=8, eval_episodes=40)
    assert run.evaluation["stochastic"].constraints["cost"].verdict == "met"
    assert (
        safe_po.evaluate(run, episodes=3000, deterministic=True, save=True, workers=1)
        .constraints["cost"]
        .worst
        > 90
    )
    result = safe_po.load_run("run").evaluation["stochastic"].constraints["cost"]
    assert result.verdict == "undecided"
    assert "saw an episode cost 90.1" in result.doubts[0]


def test_a_second_try_has_only_the_risk_that_the_final_evaluation_left():
    run = quick("run", limit=9, **AUTO)
    assert [safe_po.evaluate(run, episodes=30, save=save, workers=1).risk for save in (False, True)] == [
        0.05,
        0.01,
    ]


def beyond(step):
    return float(step.obs[0] > 1)


@pytest.mark.parametrize("change", [{"env_arg": {"offset": -99}}, {"max_episode_steps": 1}])
def test_a_changed_plant_borrows_nothing_from_training(change):
    run = quick("run", "trpo", Scripted, cost=beyond, limit={"beyond": 10})
    result = safe_po.evaluate(run, workers=1, **change).constraints["beyond"]
    assert (result.worst, result.verdict) == (0, "undecided")


def play(costs, **options):
    """An agent's episodes, each of two steps. A cost of None stops the program halfway through one."""
    env, options = Reach(), {"limit": 5, "steps": 40, "batch_size": 20, "eval_episodes": 64} | options
    with Agent(
        "cpo", env.observation_space, env.action_space, out="run", resume=True, quiet=True, **options
    ) as agent:
        for first, second in costs:
            agent.act([1.0])
            agent.observe([1.0], 0.0, cost=first)
            if second is None:
                break
            agent.act([1.0])
            agent.observe([1.0], 0.0, True, cost=second)
            if agent.done:
                return agent.run
    return None


CHEAP = (0.5, 0.5)


@pytest.mark.parametrize("last", [(0, 5000), (5000, None)])
def test_an_agents_evaluation_goes_on_after_a_stop(last):
    play([CHEAP] * (20 + 39) + [last])
    play([CHEAP] * 3)
    result = play(itertools.repeat(CHEAP)).evaluation["stochastic"].constraints["cost"]
    assert (result.values[39], len(result.values), result.verdict) == (5000, 64, "undecided")
    assert not Path("run/journal.jsonl").exists()


def test_an_agents_training_episodes_outlast_a_stop_and_change_no_bit():
    costs = [(0, 1 + episode) for episode in range(20)]
    play([*costs[:14], (0, None)], eval_episodes=0)
    Path("run/journal.jsonl").write_bytes(Path("run/journal.jsonl").read_bytes() + b"[[1.0], [0.2")
    resumed = play(costs[14:], eval_episodes=0).path.rename("resumed")
    whole = play(costs, eval_episodes=0).path
    for name in ("episodes.csv", "policy.safetensors"):
        assert (resumed / name).read_bytes() == (whole / name).read_bytes()


def test_a_damaged_journal_is_not_passed_over():
    play([CHEAP] * 25)
    Path("run/journal.jsonl").write_text('{"steps": 40}\nnothing\n')
    with pytest.raises(InputError, match=r"journal.jsonl is damaged"):
        play([CHEAP])


@pytest.mark.slow
@pytest.mark.parametrize(
    "made", ["gymnasium.make_vec(ID, 2)", "gymnasium.make_vec(ID, 2, 'async')", "gymnasium.make(ID)"]
)
def test_an_edit_to_a_registered_environment_puts_its_verdict_out_of_date(made, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    Path("plant.py").write_text("from toys import Reach\nclass Plant(Reach):\n    pass\n")
    registration = "import gymnasium\nID = 'Plant-v0'\ngymnasium.register(ID, 'plant:Plant')"
    Path("make.py").write_text(f"{registration}\ndef make():\n    return {made}\n")
    flags = "--algo cpo --env make.py:make --limit 9 --steps 200 --eval-episodes 32 --workers 1 --out run"
    subprocess.run([*SAFE_PO, "train", *flags.split()], check=True, capture_output=True)
    assert ": MET." in str(safe_po.load_run("run"))
    Path("plant.py").write_text("from toys import Scripted as Plant\n")
    assert "Out of date: plant.py" in str(safe_po.load_run("run"))


def clipping(most):
    return lambda obs, action: np.clip(action, -most, most)


@pytest.mark.filterwarnings("error::safe_po.SafePOWarning")
@pytest.mark.parametrize(
    ("judged_behind", "other"), [(gentle, clipping(1)), (clipping(0.5), clipping(1)), (None, gentle)]
)
def test_loading_a_policy_behind_another_shield_says_so(judged_behind, other):
    quick("run", limit=9, shield=judged_behind)
    safe_po.load_policy("run", shield=judged_behind)
    for load in (safe_po.load_policy, safe_po.load_run):
        with pytest.warns(SafePOWarning, match="verdict was for (another|the policy with no) shield"):
            load("run", shield=other)


@pytest.mark.parametrize(
    "env", [Scripted(lambda env: {"cost": 1 + env.luck}), Field(lambda field: 6 + field.luck)]
)
def test_a_limit_that_is_clearly_broken_ends_the_evaluation(env):
    for result in quick("run", "trpo", env, limit=1, num_envs=None, **AUTO).evaluation.values():
        assert (result.constraints["cost"].verdict, result.episodes <= 24) == ("not met", True)


def test_the_other_limits_get_a_first_look_beside_a_broken_one():
    run = quick(
        "run",
        constraints=[Constraint("cost", limit=1), Constraint("second", cost="info:second", limit=9)],
        **AUTO,
    )
    result = run.evaluation["stochastic"]
    assert ([each.verdict for each in result.constraints.values()], result.episodes) == (
        ["not met", "met"],
        64,
    )


@pytest.fixture
def seconds_per_round(monkeypatch):
    def choose(seconds):
        monkeypatch.setattr(
            sampled, "time", SimpleNamespace(monotonic=itertools.count(step=seconds).__next__)
        )

    return choose


@pytest.mark.parametrize(("seconds", "verdict"), [(0.01, "met"), (30, "undecided")])
def test_it_passes_its_usual_size_only_if_a_minute_would_decide(
    seconds, verdict, seconds_per_round, monkeypatch
):
    monkeypatch.setattr(sizing, "USUAL_STEPS", 200)
    seconds_per_round(seconds)
    run = quick("run", "trpo", Scripted(lambda env: {"cost": env.luck}, 1), limit=0.54, **AUTO)
    assert run.evaluation["stochastic"].constraints["cost"].verdict == verdict


def test_a_slow_evaluation_says_how_long_its_next_look_will_take(seconds_per_round, capsys):
    seconds_per_round(4)
    quick("run", limit=9, quiet=False, **AUTO)
    assert "sampled actions, after 64 episodes, will take about 0:01:00. Ctrl-C" in capsys.readouterr().err


@pytest.fixture
def interrupt_after(monkeypatch):
    def choose(rounds):
        def clock(readings=iter(range(2 * rounds))):  # noqa: B008
            if next(readings, None) is None:
                monkeypatch.setattr(sampled, "time", SimpleNamespace(monotonic=lambda: 0.0))
                raise KeyboardInterrupt
            return 0.0

        monkeypatch.setattr(sampled, "time", SimpleNamespace(monotonic=clock))

    return choose


@pytest.mark.parametrize(("rounds", "episodes"), [(1, [4]), (11, [40, 4])])
def test_ctrl_c_keeps_the_verdict_so_far_and_resume_finishes_it(rounds, episodes, interrupt_after, capsys):
    interrupt_after(rounds)
    flags = "--algo cpo --env toys:Reach --limit 9 --steps 200 --num-envs 4 --workers 1 --quiet --out"
    assert main(["train", *flags.split(), "run"]) == 1
    said = capsys.readouterr().err
    assert f"{episodes[0]} episodes, interrupted" in said
    assert (": MET." in said, "evaluation, run: safe-po resume" in said) == (rounds > 1, True)
    stored = json.loads(Path("run/evaluation.json").read_text())
    assert [
        stored[mode]["episodes"] for mode in ("stochastic", "deterministic") if mode in stored
    ] == episodes
    assert main(["report", "run"]) == (0 if rounds > 1 else 2)
    assert main(["train", *flags.split(), "whole"]) == 0
    assert safe_po.resume("run", quiet=True).evaluation == safe_po.load_run("whole").evaluation


def test_ctrl_c_gives_evaluate_its_episodes_so_far(interrupt_after):
    run = quick("run", limit=9)
    interrupt_after(10)
    result = safe_po.evaluate(run, episodes=1000, workers=1)
    assert (result.episodes, result.interrupted, result.constraints["cost"].verdict) == (40, True, "met")


def test_the_advice_names_the_mode_that_is_over_its_limit():
    env = Scripted(lambda env: {"cost": abs(env.action[0]) > 0.7})
    run = quick("run", "trpo", env, limit=1, steps=200, final_log_std="none")
    assert "With sampled actions, this policy ended over a limit" in str(run)


def test_a_peak_and_the_mean_of_the_peaks_each_have_their_name():
    result = quick("run", "trpo", Scripted(lambda env: {"cost": env.luck}), metric="max:cost").evaluation[
        "stochastic"
    ]
    peaks = result.metrics["max:cost"].values
    assert f"highest peak {max(peaks):.5g}; mean of the episodes' peaks {np.mean(peaks):.5g}" in str(result)
    assert result.to_dict()["metrics"]["max:cost"]["highest"] == max(peaks)


def test_an_edit_to_a_model_file_puts_the_verdict_out_of_date():
    Path("arm.xml").write_text("<mujoco/>")
    Path("arm.py").write_text("from toys import Reach\nclass Arm(Reach):\n    model_file = 'arm.xml'\n")
    assert ": MET." in str(quick("run", env="arm.py:Arm", limit=9, eval_episodes=32))
    Path("arm.xml").write_text("<mujoco model='longer'/>")
    assert "Out of date: arm.xml" in str(safe_po.load_run("run"))
