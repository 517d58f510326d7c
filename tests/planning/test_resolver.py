"""The two settings that have two names."""

from pathlib import Path

import pytest
from gymnasium.spaces import Discrete

import safe_po
from safe_po import InputError, parts
from safe_po.cli.parser import own_algorithms, parse
from safe_po.planning.training import make_plan

TASK = {"algo": "cpo", "env": "Queue-v0"}
RELEASED, NEW = {"copies": 4, "skip_silent": False}, {"num_envs": 4, "skip_inactive": False}


def parsed(line):
    options = parse(line.split(), own_algorithms(line.split()))
    del options["command"]
    return options


def test_either_name_serves_as_a_flag_a_keyword_and_a_key():
    Path("new.toml").write_text("num-envs = 4\nskip-inactive = false")
    Path("released.toml").write_text("copies = 9\nskip-silent = true")
    ways = [
        RELEASED,
        NEW,
        {"config": "new.toml"},
        NEW | {"config": "released.toml"},
        parsed("train --copies 4 --no-skip-silent"),
        parsed("train --num-envs 4 --no-skip-inactive"),
    ]
    for options in ways:
        assert RELEASED.items() <= make_plan(TASK | options).config().items()
    with pytest.raises(InputError, match="one setting"):
        make_plan(TASK | RELEASED | NEW)
    with pytest.raises(InputError, match="takes no num_envs"):
        safe_po.Agent("trpo", Discrete(2), Discrete(2), num_envs=2)


@pytest.mark.parametrize("name", ["copies", "num_envs"])
def test_the_generator_takes_either(name):
    with parts.RolloutGenerator("Queue-v0", workers=1, **{name: 3}) as generator:
        policy = parts.CategoricalPolicy(parts.mlp([generator.inputs, 2]), [2])
        assert len(generator.collect(policy).lengths) == 3


@pytest.mark.parametrize("options", [RELEASED, NEW])
def test_a_sweep_finds_the_folders_that_the_release_made(options):
    (command,) = safe_po.sweep(**TASK | options, hidden=8, limit=3, out="out", dry_run=True).commands
    assert "/cpo-Queue-v0-copies=4-hidden=8-limit=3-skip_silent=False-fe2be7/seed0" in command


def test_a_users_own_setting_keeps_a_name_that_has_since_become_ours():
    Path("mine.py").write_text(
        "from dataclasses import dataclass\n"
        "class Mine:\n"
        "    @dataclass\n"
        "    class Settings:\n"
        "        num_envs: int = 1\n"
        "    def __init__(self, policy, settings): pass\n"
        "    def update(self, batch): pass\n"
    )
    flags = (
        "--algo mine.py:Mine --env Queue-v0 --num-envs 7 --copies 2 --steps 1 --eval-episodes 0 --workers 1"
    )
    config = safe_po.train(**parsed(f"train {flags} --out run")).config
    assert (config["num_envs"], config["copies"]) == (7, 2)
    Path("mine.py").unlink()
    assert safe_po.evaluate("run", episodes=2, workers=1).episodes == 2
