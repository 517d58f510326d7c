"""The manual's examples, each as the main script."""

import re
import runpy
from pathlib import Path

import pytest

import safe_po

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("one_core")]

ROOT = Path(__file__).parents[2]


def only_run():
    (folder,) = Path("runs").iterdir()
    return safe_po.load_run(folder)


@pytest.mark.parametrize(("example", "names"), [("heater", ["cost"]), ("hammer", ["torque", "impact"])])
def test_an_example_learns_and_meets_its_limits(example, names):
    runpy.run_path(str(ROOT / "scripts" / "examples" / f"{example}.py"), run_name="__main__")
    run = only_run()
    result = run.evaluation["stochastic"]
    assert {name: cost.verdict for name, cost in result.constraints.items()} == dict.fromkeys(names, "met")
    assert result.return_.mean > 0.5 * run.progress["return"][0]  # returns are negative


def run_programs(page, part=slice(1)):
    """Returns their variables."""
    text = (ROOT / page if page == "README.md" else ROOT / "docs" / page).read_text(encoding="utf-8")
    Path("program.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[part]))
    return runpy.run_path("program.py", run_name="__main__")


@pytest.mark.parametrize(("page", "least_return"), [("README.md", 180), ("agent.md", 60)])
def test_a_pages_first_program_meets_its_limit_in_both_modes(page, least_return, capfd):
    run_programs(page)
    assert re.findall(r"off_centre: ([A-Z ]+)\.", capfd.readouterr().err) == ["MET", "MET"]
    assert only_run().evaluation["stochastic"].return_.mean > least_return


def test_the_tutorial_warms_the_room_and_draws_its_pictures():
    variables = run_programs("tutorial.md", slice(None))
    assert variables["run"].evaluation["deterministic"].constraints["hot"].verdict == "met"
    assert variables["history"][-1][0] == pytest.approx(21, abs=1)
    assert {path.name for path in Path().glob("*.png")} == {"curves.png", "episode.png"}


def test_the_program_with_a_chance_limit():
    run = run_programs("costs.md", slice(1, 2))["run"]
    assert run.evaluation["deterministic"].constraints["fall"].verdict == "met"


def test_the_simulators_program():
    result = run_programs("simulators.md")["run"].evaluation["stochastic"]
    assert result.constraints["off_centre"].verdict == "met"
    assert result.return_.mean > 450


@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
def test_the_simulator_of_tensors_is_read_as_the_manual_says():
    found = safe_po.check(run_programs("simulators.md", slice(1, 2))["Sliders"])
    assert (found.num_envs, found.time_limit, list(found.costs), found.doubts) == (1024, 30, ["cost"], [])


def test_the_generators_program():
    # The last two parameters are the biases of slow service and of fast service, which is the cost.
    slow, fast = run_programs("parts.md")["cost_gradient"][-2:]
    assert fast > 1
    assert slow == pytest.approx(-fast, rel=1e-3)


@pytest.mark.parametrize(("page", "name"), [("shields.md", "shield"), ("controller.md", "off_centre")])
def test_a_pages_first_program_ships_a_policy_that_meets_its_limit(page, name):
    assert run_programs(page)["run"].evaluation["deterministic"].constraints[name].verdict == "met"
