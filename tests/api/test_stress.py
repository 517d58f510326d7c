import json
import shlex

import gymnasium
import mujoco
import numpy as np
import pandas
import pytest
from gymnasium.spaces import Box

import safe_po
from benchmarks.stress import found_by_the_search
from helpers import contents, quick
from safe_po import InputError
from safe_po.cli import main
from safe_po.environments.plants import VariedEnvs
from safe_po.environments.spec import EnvSpec
from safe_po.evaluation.stress_test import StressTest
from safe_po.settings.ranges import read_ranges
from toys import HOPPER, Doors, Gain, Scripted

pytestmark = [
    pytest.mark.usefixtures("one_core"),
    pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning"),
]
FEW = {"plants": 32, "quiet": True}


def half(obs):
    return np.array([0.5], np.float32)


def stress(controller=half, env=Gain, **options):
    return safe_po.stress(controller, env=env, **{"limit": 3} | FEW | options)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["a=1:2.5", " b = x, 2 ,0.5"], {"a": {"low": 1, "high": 2.5}, "b": {"values": ["x", 2, 0.5]}}),
        ({"a": (-1, 2), "b": [1, 2]}, {"a": {"low": -1, "high": 2}, "b": {"values": [1, 2]}}),
        ("action_delay=0:2", {"action_delay": {"values": [0, 1, 2]}}),
        ('{"a": {"low": 1, "high": 1}}', {"a": {"values": [1]}}),
        (["none"], {}),
    ],
)
def test_ranges_are_read_in_every_form_and_as_they_are_stored(given, expected):
    assert {each.name: each.stored for each in read_ranges(given)} == expected
    assert read_ranges(expected) == read_ranges(given)


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        (None, "No parameter to vary"),
        ("gain", "Give NAME=LOW:HIGH"),
        ("gain=2:1", "lower end first"),
        ("gain=1:x", "An end of --vary gain"),
        (["gain=1:2", "gain=3:4"], "more than once"),
        ("gian=1:2", "does not take.*gain"),
        ("action_delay=0:1.5", "whole steps"),
        ("obs_noise=-1:1", "cannot be negative"),
        ("mass=0.5:2", "MuJoCo model"),
    ],
)
def test_a_wrong_range_is_refused(vary, message):
    with pytest.raises(InputError, match=message):
        stress(vary=vary)


def test_a_batch_and_a_late_masked_action_are_refused():
    with pytest.raises(InputError, match="is a batch"):
        stress(env=lambda: gymnasium.vector.SyncVectorEnv([Gain] * 2), vary="obs_noise=0:1")
    with pytest.raises(InputError, match="action masks"):
        safe_po.stress(quick("run", env=Doors, limit=1), vary="action_delay=0:1")


@pytest.mark.slow
def test_the_findings_are_the_exact_ones():
    """An episode costs 2·gain + offset, give or take 0.1."""
    result = stress(vary={"gain": (0.5, 2), "offset": [0, 0.5], "unused": (0, 1)})
    worst, reach = result.worst["cost"], result.alone["gain"]
    assert (result.outcome, worst.verdict, worst.at["offset"]) == ("broken", "not met", 0.5)
    assert worst.at["gain"] > 1.95
    assert worst.mean == pytest.approx(4.5, abs=0.15)
    assert result.average.constraints["cost"].mean == pytest.approx(2.75, abs=0.15)
    assert (reach.low, reach.below, reach.above) == (0.5, None, "cost")
    assert reach.high == pytest.approx(1.5, abs=0.05)
    assert result.alone["offset"].values == [(0, None), (0.5, None)]
    assert [each.has_effect for each in result.alone.values()] == [True, True, False]
    assert stress(vary="unused=0:1").outcome == "undecided"
    assert result.even_over / 32 == pytest.approx(5 / 12, abs=0.1)


@pytest.mark.slow
def test_a_safe_range_says_what_was_shown_and_no_more():
    result = stress(vary="gain=0.5:1.2")
    assert result.outcome == "no failure found"
    assert result.could_fail == pytest.approx(1 - 0.05 ** (1 / 32))
    assert "no proof" in str(result)
    # No cost was ever seen.
    assert stress(lambda obs: 0 * half(obs), vary="gain=0.5:1.2").outcome == "undecided"


@pytest.mark.parametrize("parameters", [2, 5])
def test_the_search_finds_a_small_region_that_nothing_points_to(parameters):
    assert sum(found_by_the_search(parameters, seed) for seed in range(10)) >= 9


@pytest.mark.slow
def test_the_command_keeps_the_result_and_its_worst_episode_plays_again(capfd, tmp_path):
    run = quick("run", env=Gain, limit=3)
    flags = [
        "--vary",
        "gain=1:9",
        "obs_noise=0:0.5",
        "--vary",
        "action_delay=0:1",
        "--plants",
        "16",
        "--quiet",
    ]
    assert main(["stress", "run", *flags, "--json"]) == 0
    printed = json.loads(capfd.readouterr().out)
    (kept,) = safe_po.load_run("run").stress_tests
    assert (
        printed["worst"]["cost"].items()
        >= {"at": kept.worst["cost"].at, "mean": kept.worst["cost"].mean}.items()
    )
    assert printed["average"]["constraints"]["cost"]["verdict"] == kept.average.constraints["cost"].verdict
    assert main([*shlex.split(kept.command("cost"))[1:], "--quiet"]) == 0
    table = pandas.read_csv("worst.csv")
    assert table["cost.cost"].sum() == pytest.approx(max(kept.worst["cost"].result.values))
    assert kept.worst["cost"].series["action.0"] == pytest.approx(table["action.0"][:-1], rel=1e-4)
    assert "Stress test" in str(safe_po.load_run("run"))

    before = contents("run")
    safe_po.stress(run, vary="gain=1:2", limit=9, **FEW)  # another limit than the run's
    assert contents("run") == before
    safe_po.resume(run, steps=800, quiet=True)
    assert not safe_po.load_run("run").stress_tests


@pytest.mark.slow
def test_a_stopped_test_goes_on_and_ends_the_same_on_any_number_of_workers(monkeypatch):
    run, rounds, play = quick("run", env=Gain, limit=3), [], StressTest._round
    options = {"vary": "gain=1:9"} | FEW

    def counted(*given):
        rounds.append(1)
        if len(rounds) == 400 and not run.stress_tests and (run.path / "stress.json").exists():
            raise KeyboardInterrupt
        return play(*given)

    monkeypatch.setattr(StressTest, "_round", counted)
    whole, total = safe_po.stress(run, **options), len(rounds)
    rounds.clear()
    with pytest.raises(KeyboardInterrupt):
        safe_po.stress(run, **options)
    assert safe_po.stress(run, workers=2, **options) == whole
    assert len(rounds) < total + 100  # only the piece that was under way is played again
    assert len(safe_po.load_run("run").stress_tests) == 1


def test_a_changed_plant_puts_a_result_out_of_date(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from toys import Gain\ndef make(gain=1.0): return Gain(gain)\ndef half(obs): return [0.5]\n"
    )
    safe_po.stress("mine.py:half", env="mine.py:make", limit=3, vary="gain=0.5:1.2", out="run", **FEW)
    assert safe_po.load_run("run").stress_tests[0].outcome == "no failure found"
    with (tmp_path / "mine.py").open("a") as file:
        file.write("EDITED = 1\n")
    (stale,) = safe_po.load_run("run").stress_tests
    assert (stale.outcome, stale.headline()[:11]) == ("undecided", "Out of date")


def traced(controller, env, **options):
    safe_po.evaluate(controller, env=env, episodes=1, trace="t.csv", overwrite=True, quiet=True, **options)
    return pandas.read_csv("t.csv")[:-1]


def test_an_action_takes_effect_late_and_noise_reaches_only_what_is_seen():
    def echo():
        return Scripted(
            lambda env: {"reward": float(env.action[0])}, 400, action_space=Box(-1000, 1000, (1,))
        )

    late = traced(lambda obs: obs + 1, echo, plant={"action_delay": 2})
    assert late["reward"][:5].tolist() == [0, 0, 1, 2, 3]
    noisy = traced(
        lambda obs: obs,
        echo,
        plant={"obs_noise": 0.1},
        constraints=[safe_po.Constraint("true", cost=lambda step: step.obs[0])],
    )
    assert noisy["cost.true"].tolist() == list(range(400))
    assert (noisy["reward"] - noisy["cost.true"]).std() == pytest.approx(0.1 * np.arange(400).std(), rel=0.15)


@pytest.mark.parametrize("env", [HOPPER, "Hopper-v5"])
def test_factors_scale_the_physics_as_editing_the_model_would_and_never_pile_up(env):
    envs, rng = VariedEnvs(EnvSpec.of(env, {}, None), [0], False, []), np.random.default_rng

    def played(plant):
        envs.choose([plant])
        envs.reset(0, rng(0))
        return np.array(
            [envs.step(np.zeros(1, int), np.full((1, 3), 0.3, np.float32)).obs for _ in range(20)]
        )

    nominal, model = played({}), envs.physics(0)[0]
    mass, friction = mujoco.mj_getTotalmass(model), model.geom_friction.copy()
    for _ in range(2):
        assert not np.allclose(played({"mass": 1.5, "friction": 0.5}), nominal)
        assert mujoco.mj_getTotalmass(model) == pytest.approx(1.5 * mass)
        assert model.geom_friction == pytest.approx(friction * [0.5, 1, 1])
    weak = played({"motor": 0.5})
    assert np.array_equal(played({}), nominal)
    model.actuator_gear[:] *= 0.5
    assert played({}) == pytest.approx(weak, abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "steps", "least"), [("cpo", 60_000, 0.28), ("sac-lag", 10_000, 0.08)])
def test_a_policy_trained_for_a_range_keeps_its_limit_on_the_worst_plant(algo, steps, least):
    """The best action that keeps the limit is 0.375 at a gain of 2, and 0.6 on average."""
    sizes = {"batch_size": None, "num_envs": None, "steps": steps, "eval_episodes": "auto", "hidden": 32}
    run = quick("run", algo, Gain, limit=3, vary={"gain": (0.5, 2)}, env_arg={"bend": 0.6}, **sizes)
    assert least < run.evaluation["deterministic"].constraints["cost"].mean / 4 < 0.375
    assert run.stress_tests[0].outcome == "no failure found"


@pytest.mark.slow
def test_training_for_a_range_resumes_exactly_and_sweeps(checkpoint_at):
    options = {
        "env": Gain,
        "limit": 3,
        "vary": ["gain=1:2", "obs_noise=0:0.1"],
        "eval_episodes": 0,
        "chance": 0.2,
    }
    whole = quick("whole", **options)
    quick("parts", **options, callback=lambda row: row["iteration"] < 2)
    parts = safe_po.resume("parts", workers=2, quiet=True)
    assert (parts.path / "policy.safetensors").read_bytes() == (
        whole.path / "policy.safetensors"
    ).read_bytes()
    swept = safe_po.sweep(
        algo="cpo", steps=600, batch_size=200, num_envs=4, out="sweep", quiet=True, **options
    )
    assert swept.runs[0].config["vary"] == whole.config["vary"]


class Counter:
    """Pushes harder at each step of its episode."""

    def __init__(self):
        self.t = 0

    def __call__(self, obs):
        self.t += 1
        return np.array([self.t / 10], np.float32)


@pytest.mark.slow
@pytest.mark.parametrize("controller", [Counter, Counter(), Counter().__call__, f"{__file__}:Counter"])
@pytest.mark.parametrize("workers", [1, 2])
def test_each_episode_gets_a_new_controller(controller, workers):
    result = safe_po.evaluate(controller, env=Gain, limit=3, episodes=40, workers=workers, quiet=True)
    assert result.return_.values == pytest.approx([1.0] * 40)


def test_a_controller_with_state_is_imitated_afresh_in_each_episode():
    assert quick("run", env=Gain, limit=3, init=Counter).controller.return_ == pytest.approx(1.0)


def test_a_controllers_run_is_judged_again_and_holds_no_policy(capfd):
    flags = ["--env", "toys:Gain", "--limit", "3", "--out", "run", "--quiet"]
    assert main(["eval", f"{__file__}:half", *flags]) == 0
    assert "MET" in capfd.readouterr().out
    run = safe_po.load_run("run")
    assert str(run).count("MET") == 1
    assert safe_po.evaluate(run, episodes=5, quiet=True).return_.mean == 2
    assert main(["eval", f"{__file__}:half", *flags]) == 2
    for use in (safe_po.load_policy, safe_po.export, lambda run: quick("other", env=Gain, limit=3, init=run)):
        with pytest.raises(InputError, match="controller's run"):
            use("run")
    before = contents("run")
    with pytest.raises(InputError, match="out of bounds"):
        safe_po.evaluate(lambda obs: [7.0], env=Gain, out="run", overwrite=True, quiet=True)
    assert contents("run") == before


def test_the_worst_episode_of_an_evaluation_plays_again_and_gives_no_verdict():
    run = quick("run", limit=5, eval_episodes=20)
    again = safe_po.evaluate(run, episode="worst", quiet=True).constraints["cost"]
    assert again.values == [max(run.evaluation["stochastic"].constraints["cost"].values)]
    assert again.verdict == "undecided"


@pytest.mark.slow
def test_the_report_compares_a_controller_on_the_same_episodes_and_draws_the_stress_test(capfd, tmp_path):
    run = quick("runs/policy", env="toys:Gain", limit=3, eval_episodes=40, init=half, seed=3)
    safe_po.stress(run, vary={"gain": (1, 4), "offset": [0, 1]}, **FEW)
    (tmp_path / "mine.py").write_text("def timid(obs): return [0.1]\n")
    assert main(["report", "runs", "mine.py:timid"]) == 0
    printed = " ".join(capfd.readouterr().out.split())
    assert "cpo beats controller timid. On the same 40 episodes" in printed
    assert "Stress test of cpo over gain 1 to 4; offset 0, 1: broken." in printed
    page = (tmp_path / "report/index.html").read_text()
    assert "The star is the worst" in page
    assert "The costliest episode on the worst plant" in page
    assert "controller timid" in next((tmp_path / "report/panels").glob("*trade-off*.csv")).read_text()
    assert safe_po.compare("report/controllers", out="alone").groups[0].rank == 1


@pytest.mark.slow
def test_a_stored_failure_is_replaced_neither_by_other_code_nor_by_a_wrong_command():
    stress(lambda obs: [0.9], vary="gain=1:2", out="run")
    before = contents("run")
    assert (
        safe_po.stress("run", network=lambda obs: [0.1], vary="gain=1:2", **FEW).outcome == "no failure found"
    )
    with pytest.raises(InputError, match="does not take"):
        stress(vary="gian=1:2", out="run", overwrite=True)
    assert contents("run") == before


def test_a_plant_on_which_the_environment_fails_is_named():
    def fragile(gain=1.0):
        return Scripted(lambda env: {"obs": np.inf if 1.5 < gain < 1.9 else 0.0}, 2)

    with pytest.raises(InputError, match="infinite") as raised:
        stress(env=fragile, vary="gain=1:2")
    assert "the plant with gain = 1." in raised.value.__notes__[0]
