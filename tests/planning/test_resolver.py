"""Settings that have been renamed or removed."""

import pytest

import safe_po
from safe_po import InputError
from safe_po.planning.training import make_plan

TASK = {"algo": "cpo", "env": "Queue-v0"}


@pytest.mark.parametrize("name", ["copies", "skip_silent", "tensorboard", "early_margins"])
def test_a_removed_name_is_refused(name):
    with pytest.raises(InputError, match=name.replace("_", ".")):
        make_plan(TASK | {name: 1})


def test_a_sweep_finds_the_folders_that_the_release_made(tmp_path):
    released = tmp_path / "cpo-Queue-v0-copies=4-hidden=8-limit=3-skip_silent=False-fe2be7"
    released.mkdir()
    options = {"num_envs": 4, "skip_inactive": False, "hidden": 8, "limit": 3}
    (command,) = safe_po.sweep(**TASK | options, out=tmp_path, dry_run=True).commands
    assert f"{released.name}/seed0" in command
