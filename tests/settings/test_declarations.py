"""The settings as they are declared."""

from pathlib import Path

from safe_po.settings.algorithms import ALGORITHMS
from safe_po.settings.common import LearningSettings, RunSettings
from safe_po.settings.constraints import PER_COST_OPTIONS
from safe_po.settings.fields import field_names, flag, shown


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "settings.md").read_text(encoding="utf-8")
    classes = (RunSettings, LearningSettings, *ALGORITHMS.values())
    names = {name for cls in classes for name in field_names(cls)} | set(PER_COST_OPTIONS)
    assert [name for name in names if f"`{flag(name)}" not in page or f"`{shown(name)}" not in page] == []
