"""The settings as they are declared."""

import dataclasses
from pathlib import Path

import pytest

from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.common import LearningSettings, RunSettings
from safe_po.settings.constraints import PER_COST_OPTIONS
from safe_po.settings.fields import build, field_names, flag, values_of


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    classes = (RunSettings, LearningSettings, *ALGORITHMS.values())
    names = {name for cls in classes for name in field_names(cls)} | set(PER_COST_OPTIONS)
    assert [name for name in names if f"`{flag(name)}" not in page] == []


@pytest.mark.parametrize("settings", ALGORITHMS.values())
def test_no_settings_have_more_than_two_ancestors(settings):
    groups = (type(value) for value in vars(settings()).values() if dataclasses.is_dataclass(value))
    assert max(len(cls.__mro__[1:-1]) for cls in (settings, *groups)) <= 2


def test_a_group_keeps_its_algorithms_defaults_beside_what_is_given():
    settings = build(ALGORITHMS["focops"], {"lr": "0.5", "temperature": 3, "unrelated": 1})
    assert (settings.step.lr, settings.step.max_kl, settings.temperature) == (0.5, 0.02, 3)
    assert build(ALGORITHMS["focops"], values_of(settings)) == settings
