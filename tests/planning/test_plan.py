"""From options to settings and constraints."""

import json
from pathlib import Path

import pytest

from helpers import quick
from safe_po import Constraint, InputError, SafePOWarning
from safe_po.planning.training import make_plan
from safe_po.settings.presets import PRESETS
from toys import CHEETAH, HOPPER, Reach, effort

SWIMMER = "SafetySwimmerVelocity-v1"


def plan(**options):
    return make_plan({"algo": "cpo", "env": CHEETAH} | options)


def limits(**options):
    return {cost.name: cost.limit for cost in plan(**options).problem.costs}


def test_a_flag_beats_the_file_which_beats_the_preset_which_beats_the_default():
    Path("settings.toml").write_text("log-std = -2\nlimit = 3")
    assert plan(env=Reach, limit=1).learning.log_std == -0.51
    assert plan(env=SWIMMER).learning.log_std == PRESETS[SWIMMER]["log_std"] == -1.8
    assert plan(env=SWIMMER, config="settings.toml").learning.log_std == -2
    assert plan(env=SWIMMER, config="settings.toml", log_std=-3).learning.log_std == -3
    assert limits(config="settings.toml") == {"cost": 3}
    assert limits(config="settings.toml", limit="4") == {"cost": 4}


def test_without_presets_a_task_trains_like_any_other_environment():
    ours, other = plan(env=SWIMMER, presets=False), plan(env="Swimmer-v5", cost=effort, limit=25)
    assert (ours.learning, ours.algorithm, ours.rules) == (other.learning, other.algorithm, other.rules)
    assert ours.learning != plan(env=SWIMMER).learning


def test_presets_hold_at_most_eight_values():
    assert sum(map(len, {id(preset): preset for preset in PRESETS.values()}.values())) <= 8


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, (16_000, 16)),
        ({"steps": 6e5}, (10_000, 10)),
        ({"steps": 1e4}, (2000, 8)),
        ({"batch_size": 9000}, (9000, 9)),
        ({"env": "Workshop-v0"}, (16_000, 200)),
        ({"env": Reach, "limit": 1, "max_episode_steps": 20}, (16_000, 16)),
    ],
)
def test_the_batch_follows_the_runs_length_and_the_environments_follow_the_batch(options, sizes):
    learning = plan(**{"env": HOPPER} | options).learning
    assert (learning.batch_size, learning.num_envs) == sizes


def test_textbook_turns_off_each_departure_except_one_asked_for():
    Path("settings.toml").write_text("slack_share = 0.5")
    settings = plan(textbook=True, margin=0.3, config="settings.toml").config()
    assert [settings[key] for key in ("slack_share", "integral_gain", "decay_to", "max_kl")] == [
        1,
        0,
        1,
        0.01,
    ]
    assert (settings["margin"], settings["skip_inactive"]) == (0.3, False)
    assert plan(textbook=True).algorithm.target.margin == 0


def test_a_settings_file_reads_the_same_however_it_was_saved():
    text = "Steps = 2e5\nHIDDEN = [32, 16]\n[env-arg]\nthreshold = 0.5\n[limit]\ncost = 7\n"
    Path("S.TOML").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    read = plan(config="S.TOML")
    assert (read.run.steps, read.learning.hidden, read.problem.env.arguments) == (
        200_000,
        (32, 16),
        {"threshold": 0.5},
    )
    assert read.problem.costs[0].limit == 7


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"stepz = 5", "no setting 'stepz'. Did you mean steps"),
        (b"steps = true", "--steps cannot be True"),
        (b"steps = ", "not valid TOML"),
        (b"seed = 1\nSeed = 2", "twice"),
        ("steps = 5".encode("utf-16"), "not UTF-8"),
        pytest.param(b"#" * 1_000_001, "over the 1,000,000 bytes", id="large"),
    ],
)
def test_a_bad_settings_file(content, message):
    Path("settings.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        plan(config="settings.toml")


def test_a_runs_config_replays_it():
    first = quick(
        "first", "ppo-lag", HOPPER, cost=effort, limit={"effort": 90}, env_arg={"threshold": 0.1}, kp=3
    )
    again = make_plan({"config": "first/config.json"})
    assert json.loads(json.dumps(again.config())) == first.config
    assert make_plan({"config": "first/config.json", "algo": "cpo"}).problem.costs == again.problem.costs


def test_a_run_from_before_a_schedule_existed_is_replayed_without_it():
    config = quick("run", limit=5).config
    assert config.pop("final_log_std") is not None
    Path("older.json").write_text(json.dumps(config | {"format_version": 1}))
    assert make_plan({"config": "older.json"}).learning.final_log_std is None


def test_a_replay_hides_no_mistake():
    config = quick("run", "trpo").config
    with pytest.warns(SafePOWarning, match="cpo enforces nothing"):
        make_plan({"config": "run/config.json", "algo": "cpo"})
    Path("edited.json").write_text(json.dumps(config | {"gamm": 0.5}))
    with pytest.raises(InputError, match="Did you mean gamma"):
        make_plan({"config": "edited.json"})


def test_default_folders_differ_within_a_second():
    assert len({plan(env=Reach, limit=1).out for _ in range(3)}) > 1


@pytest.mark.slow
def test_costs_add_to_the_tasks_own_and_the_same_name_replaces_it():
    assert limits() == {"cost": 25}
    assert limits(cost=effort, limit=["effort=3", "cost=None"]) == {"cost": None, "effort": 3}
    assert limits(algo="trpo", cost="info:x_velocity") == {"cost": 25, "x_velocity": None}
    (replaced,) = plan(constraints=[Constraint("cost", cost=effort, limit=2)]).problem.costs
    assert (replaced.cost, replaced.limit) == (effort, 2)


@pytest.mark.slow
def test_a_costs_gamma_follows_its_discount_or_the_rewards():
    def gammas(**options):
        return [cost.gamma for cost in plan(algo="trpo", cost=effort, gamma=0.98, **options).problem.costs]

    assert gammas() == [0.98, 0.98]
    assert gammas(constraints=[Constraint("cost", cost=effort)]) == [0.98, 0.98]
    assert gammas(discount={"cost": 0.9, "effort": 0.999}) == [0.9, 0.999]
    assert gammas(cost_gamma=["cost=0.5", "effort=1"]) == [0.5, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"algo": "cop"}, "no algorithm 'cop'.*Choose --algo from: auto, cpo"),
        ({"env": None}, "No environment was named"),
        ({"env": "safetyhoppervelocity-v1"}, "Did you mean SafetyHopperVelocity-v1"),
        ({"env": "Hopper-v5", "env_arg": "mass=3"}, "TypeError.*'mass'.*Check --env and --env-arg"),
        ({"env_arg": "treshold=1"}, "unknown argument 'treshold'; this task takes 'threshold'"),
        ({"env_arg": "threshold=fast"}, "must be a finite number"),
        ({"env_arg": "max_episode_steps=5"}, "--max-episode-steps"),
        ({"env_arg": "threshold"}, "KEY=VALUE"),
        ({"env": Reach}, "'cost' has no limit.*--limit cost=X"),
        ({"env": "Hopper-v5"}, "cpo needs a cost.*--cost"),
        ({"cost": effort}, "'effort' has no limit"),
        ({"cost": effort, "limit": 5}, "ambiguous.*cost, effort.*--limit effort=5"),
        ({"limit": "cots=5"}, "Did you mean cost"),
        ({"limit": ["1", "2"]}, "given twice"),
        ({"limit": "nan"}, "--limit for 'cost' cannot be 'nan'.*finite"),
        ({"limit": "2,5"}, "2 values of limit.*a point for decimals"),
        ({"discount": 0}, "--discount for 'cost' cannot be 0"),
        ({"cost": [effort, effort]}, "Two constraints are named 'effort'"),
        ({"cost": lambda step: 0}, "has no name"),
        ({"cost": "effort"}, "is not a cost"),
        ({"cost": "nowhere.py:f", "limit": "f=1"}, "no file .*nowhere.py"),
        ({"cost": "no.module:f", "limit": "f=1"}, "no module 'no.module'"),
        ({"cost": "toys:efort", "limit": "efort=1"}, "Did you mean effort"),
        ({"constraints": [Constraint("costs", limit=1)]}, "'costs' has no cost. Did you mean cost"),
        ({"constraints": [Constraint(f"c{k}", cost=effort, limit=1) for k in range(128)]}, "at most 128"),
        ({"margn": 0.1}, "Did you mean margin"),
        ({"clip": 0.1}, "--clip is a setting of ppo-lag, p3o, cup, ipo, ppo-saute, ppo, not of cpo"),
        ({"margin": 20}, "--margin cannot be 20.*less than 1"),
        ({"steps": "1.5"}, "--steps cannot be '1.5'"),
        ({"steps": 0}, "--steps cannot be 0"),
        ({"hidden": [10**6]}, "1024"),
        ({"batch_size": 1e9}, "1000000"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(InputError, match=message):
        plan(**options)
