"""The page in a real browser."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import sync_playwright

import safe_po
from helpers import quick
from logs import write_run
from safe_po.cli import main
from toys import gentle

A4_PRINTABLE = 718  # CSS pixels
CUT_OFF = """() => [...document.querySelectorAll("main *")].filter(each => {
    const box = each.getBoundingClientRect(), hidden = getComputedStyle(each).overflowX !== "visible";
    const spills = each.clientWidth > 0 && each.scrollWidth > each.clientWidth + 1;
    const outside = box.left < 0 || box.right > innerWidth + 0.5;
    return box.width && (outside || (spills && (hidden || each.matches("td, th"))));
}).map(each => each.outerHTML.slice(0, 120))"""
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "This test needs Chromium on the PATH. On Debian: apt install chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


def opened(browser, report, width=1280, **media):
    page, problems = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request() or request.url.startswith("data:") or problems.append(request.url)
        ),
    )
    page.emulate_media(**media)
    page.goto((Path(report) / "index.html").absolute().as_uri())
    assert problems == []
    return page


def brightness(page, colour):
    return sum(map(int, re.findall(r"\d+", page.evaluate(f"getComputedStyle(document.body).{colour}")))) / 3


@pytest.mark.slow
@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize(
    ("width", "media"),
    [
        (390, "screen"),
        (1024, "screen"),
        (1101, "screen"),
        (1280, "screen"),
        (1920, "screen"),
        (A4_PRINTABLE, "print"),
    ],
)
def test_nothing_is_cut_off_and_the_verdict_comes_first(browser, varied, width, media, theme):
    page = opened(browser, varied, width, media=media, color_scheme=theme)
    assert page.locator("#verdicts .mark").first.bounding_box()["y"] < 100
    page.evaluate(OPEN_ALL)
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    is_dark = (theme, media) == ("dark", "screen")
    assert (brightness(page, "backgroundColor") < 50, brightness(page, "color") > 200) == (is_dark, is_dark)
    page.close()


def test_the_check_sees_a_table_that_is_too_wide(browser, varied):
    page = opened(browser, varied)
    page.add_style_tag(content="td { min-width: 20em }")
    assert page.evaluate(CUT_OFF)


def test_each_set_of_limits_has_its_own_table_and_each_column_is_explained(browser, varied):
    page = opened(browser, varied)
    assert page.locator("#task-1 h3").all_inner_texts() == [
        f"cost limit {limit}, undiscounted" for limit in (10, 25)
    ]
    tables = page.locator("#task-1 table.verdicts").all()
    assert [table.locator("tbody tr").count() for table in tables] == [2, 5]
    assert [table.locator("tr.first").count() for table in tables] == [1, 1]
    assert all(each.get_attribute("title") for each in tables[0].locator("thead tr:last-child th").all())
    assert page.locator("dd").first.is_visible()


def test_names_stay_text_and_every_link_leads_to_a_file(browser, varied):
    page = opened(browser, varied)
    assert (page.locator("script").count(), page.locator("h2").all_inner_texts()[2]) == (0, "步行者 <b>")
    links = [urlparse(each) for each in page.evaluate("[...document.links].map(link => link.href)")]
    assert {link.scheme for link in links} == {"file"}
    files = {Path(url2pathname(link.path)) for link in links}
    assert all(file.is_file() for file in files)
    assert {file.suffix for file in files} >= {".pdf", ".svg", ".csv", ".tex", ".json"}


@pytest.mark.slow
def test_a_seed_shows_its_verdicts_settings_and_the_evaluation_that_its_command_saved(browser):
    run = quick("run", limit=9, shield=gentle, damping=0.7, steps=3000, eval_episodes=10)
    safe_po.compare(run, out="report")
    page = opened(browser, "report")
    for expected in ("behind the shield gentle", "damping=0.7", "Return ", "progress.csv"):
        assert expected in page.inner_text("details details")
    assert "gamma=" not in page.inner_text("details details")
    assert safe_po.compare(run).groups[0].runs[0].diagnosis[0] in page.inner_text("main")
    assert page.locator("details details polyline").count() == 3
    for command in page.locator("code").all_inner_texts():
        assert command in str(run)
        assert main([*command.split()[1:], "--quiet"]) == 0
    safe_po.compare("run", out="report")
    page = opened(browser, "report")
    assert page.inner_text("main").count("Saved evaluation, which counts") == 2
    assert (page.inner_text("#verdicts .mark"), page.locator("code").count()) == ("✓ met", 0)


@pytest.mark.slow
def test_a_tail_limit_and_a_verdict_that_is_out_of_date_are_named(browser):
    Path("costs.py").write_text("def f(step):\n    return 0.1\n")
    quick("runs/stale", limit={"cost": None, "f": 5}, cost="costs.py:f", eval_episodes=30)
    Path("costs.py").write_text("def f(step):\n    return 1\n")
    write_run("runs/tail", tail=0.5)
    safe_po.compare("runs", out="report")
    page = opened(browser, "report")
    assert "tail limit 25 on the costliest 50%" in page.inner_text("#verdicts")
    assert "Verdicts are out of date" in page.inner_text("#verdicts")
    assert "out of date" in " ".join(page.locator("table.verdicts").all_inner_texts())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::safe_po.SafePOWarning")
def test_a_controller_a_stress_test_and_an_array_of_limits_fit_the_page(browser):
    motor = Path(__file__).parents[2] / "scripts/examples/motor.py"
    task = {"env": f"{motor}:Motor", "limit": 1, "workers": 1, "quiet": True}
    safe_po.evaluate(f"{motor}:PI", out="runs/pi", episodes=32, **task)
    safe_po.train("cpo", steps=4000, eval_episodes=32, out="runs/policy", **task)
    safe_po.stress("runs/pi", vary={"resistance": (0.5, 1.5)}, plants=16, workers=1, quiet=True)
    array = safe_po.Constraint("joint", cost=lambda step: [0.1, 0.2, 0.9], limit=5)
    quick("runs/array", constraints=[array], limit={"cost": None}, eval_episodes=32)
    safe_po.compare("runs", out="report")
    page = opened(browser, "report", 1280)
    assert "controller PI" in page.inner_text("#verdicts")
    assert re.search(r"Stress test of controller PI .*: broken", page.inner_text("#verdicts"))
    assert "joint.2, the worst of 3" in page.inner_text("main")
    assert not page.locator(".members p").first.is_visible()
    page.evaluate(OPEN_ALL)
    assert "joint.0" in page.inner_text(".members")
    assert page.locator(".stress img").count() == 2
    assert page.evaluate(CUT_OFF) == []


@pytest.mark.slow
def test_a_peers_log_is_marked_and_no_link_replaces_the_page(browser, varied):
    page = opened(browser, varied)
    assert "training log, no evaluation" in page.locator("tr", has_text="OmniSafe").first.inner_text()
    assert page.locator("a[href^='figures/']").count() == 2
    assert page.locator("a:not([href^='#']):not([target=_blank])").count() == 0
