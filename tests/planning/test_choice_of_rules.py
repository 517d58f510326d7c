"""Which rules a run adapts by."""

from pathlib import Path

import pytest

import safe_po
from helpers import quick
from safe_po import Constraint, InputError
from safe_po.cli import main
from safe_po.planning.training import make_plan
from safe_po.runs.run import load_run
from safe_po.settings.rules import OVERRULED_BY
from toys import Reach

EVERY = set(OVERRULED_BY)


def rules(**options):
    return set(make_plan({"algo": "cpo", "env": Reach, "limit": 5} | options).rules.adapt)


@pytest.mark.parametrize(
    ("options", "left_out"),
    [
        ({}, set()),
        ({"margin": 0.1}, {"margin", "check"}),
        ({"batch_size": 4000, "gamma": 0.9}, {"batch", "horizon"}),
        ({"cost_gae_lambda": 0.5}, {"lambda"}),
        ({"constraints": [Constraint("cost", gamma=0.9)]}, {"horizon"}),
        ({"algo": "ppo-lag", "kp": 1, "entropy_bonus": 0}, {"entropy"}),
        ({"env": "SafetySwimmerVelocity-v1"}, {"batch", "horizon", "lambda", "start"}),
        ({"textbook": True}, EVERY),
        ({"adapt": "none"}, EVERY),
        ({"adapt": "Horizon, noise", "gamma": 0.9}, EVERY - {"horizon", "noise"}),
        ({"textbook": True, "adapt": "features"}, EVERY - {"features"}),
    ],
)
def test_a_setting_that_is_given_holds_unless_its_rule_is_named_beside_it(options, left_out):
    assert rules(**options) == EVERY - left_out


def test_a_flag_overrules_the_rule_of_a_file_and_of_a_replayed_run():
    Path("settings.toml").write_text('adapt = ["margin", "noise"]\nmargin = 0.3')
    assert rules(config="settings.toml") == {"margin", "noise"}
    assert rules(config="settings.toml", margin=0.1) == {"noise"}
    stored = set(quick("run", limit=5).config["adapt"])
    assert rules(config="run/config.json") == stored == EVERY - {"batch"}
    assert rules(config="run/config.json", gamma=0.9) == stored - {"horizon"}


def test_another_algorithm_on_a_replayed_run_gets_its_own_rules():
    quick("run", "trpo", batch_size=None)
    assert rules(config="run/config.json") == EVERY


def test_a_command_can_be_repeated_with_resume_but_not_overrule_a_rule_later():
    quick("first", limit=5)
    for _ in range(2):
        run = quick("run", config="first/config.json", margin=0.1, resume=True)
    assert "margin" not in run.config["adapt"]
    with pytest.raises(InputError, match="--adapt"):
        quick("first", limit=5, margin=0.25, resume=True)


def test_a_report_names_the_rules_only_where_nothing_else_tells_runs_apart():
    def labels(*folders):
        return {group.label for group in safe_po.compare(list(folders)).groups}

    quick("default", limit=5)
    quick("margin", limit=5, margin=0.1)
    quick("ablated", limit=5, adapt=sorted(EVERY - {"batch", "noise"}))
    assert labels("default", "margin") == {"cpo (margin=auto)", "cpo (margin=0.1)"}
    assert labels("default", "ablated") == {"cpo (without batch)", "cpo (without batch+noise)"}


def test_an_unknown_rule_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match=r"--adapt cannot be.*'margin'"):
        rules(adapt="margins")


def test_the_flags():
    given = "--algo cpo --env Queue-v0 --steps 400 --workers 1 --eval-episodes 0 --quiet --out run --hurry"
    assert main(["train", *given.split(), "--adapt", "target", "margin"]) == 0
    config = load_run("run").config
    assert (config["adapt"], config["hurry"]) == (["margin", "target"], True)
