"""What goes into a paper: panels, their data, LaTeX, and results across tasks."""

import shutil
import subprocess
import warnings
from pathlib import Path

import numpy as np
import pandas
import pypdfium2
import pytest
from scipy import stats

from logs import write_run
from safe_po import SafePOWarning, compare
from safe_po.ops.seeds import across_tasks
from safe_po.report import fonts
from safe_po.report.figures import Artist

OVER = (40, 50) * 20


def write_groups(scores, **options):
    for (algo, env), each in scores.items():
        for seed, score in enumerate(each):
            write_run(
                f"runs/{len(list(Path('runs').glob('*')))}",
                algo=algo,
                env_name=env,
                seed=seed,
                score=score,
                **options,
            )


def test_each_panel_is_legible_at_column_width_with_nothing_outside_it(varied):
    comparison = compare(varied.parent / "runs")
    panels = comparison._gallery.panels
    artist = Artist(panels)
    assert (
        len(panels)
        == len(list((varied / "panels").glob("*.pdf")))
        == len(list((varied / "panels").glob("*.svg")))
    )
    for panel in panels:
        assert pypdfium2.PdfDocument(varied / "panels" / f"{panel.name}.pdf")[0].get_width() == pytest.approx(
            3.3 * 72
        )
        figure = artist.draw([panel])
        drawn, whole = figure.get_tightbbox(), figure.bbox_inches
        assert (drawn.min >= whole.min).all() and (drawn.max <= whole.max).all(), panel.name
        assert (
            min(text.get_size() for text in figure.findobj(lambda each: hasattr(each, "get_fontsize"))) >= 7
        )


def test_the_trade_offs_data_has_each_seed_the_limits_the_intervals_and_the_frontier(varied):
    table = pandas.read_csv(varied / "panels/1-Hopper-trade-off-1-cost.csv")
    assert table[table["mark"] == "limit"]["x"].tolist() == [10, 25]
    own = dict(list(table[table["method"] == "cpo"].groupby("mark")))
    assert own["frontier"]["y"].tolist() == own["mean"]["y"].tolist()
    seeds = own["seeds"]["y"][:3]
    assert own["mean"][["y_low", "y_high"]].iloc[0].tolist() == pytest.approx(
        stats.t.interval(0.95, 2, seeds.mean(), stats.sem(seeds))
    )


def test_no_two_methods_rely_on_colour_alone():
    write_groups({(f"algo{index}", "Task"): [1] for index in range(14)})
    lines = compare("runs").plot().legends[0].get_lines()
    assert len({(line.get_marker(), str(line._unscaled_dash_pattern)) for line in lines}) == 14


def test_chinese_is_set_in_a_font_that_has_it_or_else_that_is_said(varied, monkeypatch):
    with warnings.catch_warnings(action="error"):
        assert fonts.fonts_for("步行者"), (
            "This test needs a Chinese font. On Debian: apt install fonts-wqy-microhei"
        )
    assert (
        "步行者"
        in pypdfium2.PdfDocument(varied / "panels/2-b-1-return.pdf")[0].get_textpage().get_text_range()
    )
    monkeypatch.setattr(fonts.font_manager, "findSystemFonts", list)
    with pytest.warns(SafePOWarning, match="No font here has 步.*Noto Sans CJK"):
        fonts.fonts_for("步")


def compiled(tables):
    assert shutil.which("pdflatex"), "This test needs LaTeX. On Debian: apt install texlive-latex-recommended"
    head = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("paper.tex").write_text(f"{head}\nText.\n{tables.read_text()}\n\\end{{document}}")
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True, errors="replace"
    )
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    return " ".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument("paper.pdf"))


def test_the_latex_compiles_and_keeps_the_pages_caveats(varied):
    text = compiled(varied / "summary.tex")
    for expected in ("within the noise", "not met", "Across tasks", "U+6B65", "chance limit 0.2"):
        assert expected in text


@pytest.mark.slow
def test_the_latex_has_tasks_down_and_algorithms_across_whatever_their_names():
    names = ["[x] 50%_& $x^2$", r"\input{a} *#~ é"]
    write_groups({(algo, env): [100, 110 + len(algo), 120] for algo in names for env in names})
    write_groups({("fast", names[0]): [900]}, episodes=OVER)
    tables = compare("runs").save("report").with_name("by_task.tex")
    heading, *rows = (line for line in tables.read_text().splitlines() if line.endswith(r" \\"))
    assert (heading.count(" & "), len(rows)) == (3, 2)
    assert [mark in rows[0] for mark in (r"\textbf", r"\dagger", r"\times")] == [True] * 3
    assert "input" in compiled(tables)


def test_results_across_tasks_on_worked_numbers():
    """Each first batch earns half of its run's score."""
    options = {"batches": (10,) * 4}
    write_groups(
        {("a", "X"): [40, 40], ("a", "Y"): [-10, -10], ("b", "X"): [20, 20], ("b", "Y"): [-20, -20]},
        **options,
    )
    write_groups({("fast", "X"): [70, 70], ("fast", "Y"): [-5, -5]}, episodes=OVER, **options)
    write_groups({("part", "X"): [64, 64]}, **options)
    found = [
        (each.method, each.rank, each.share_met, each.return_, each.cost) for each in compare("runs").overall
    ]
    expected = [("a", 1, 1, (1 / 2 + 2 / 3) / 2, 0.6), ("b", 2, 1, 1 / 12, 0.6), ("part", None, 1, 0.9, 0.6)]
    assert found == [pytest.approx(each) for each in (*expected, ("fast", None, 0, 1, 1.8))]
    assert "normalised so that 0 is" in " ".join(str(compare("runs")).split())


def test_a_method_keeps_its_name_across_tasks_whose_defaults_differ():
    for env, max_kl in (("X", 0.06), ("Y", 0.1)):
        write_groups({("cpo", env): [1]}, max_kl=max_kl)
        write_groups({("cpo", env): [2]}, max_kl=0.01, textbook=True)
    assert {(each.method, each.problems) for each in compare("runs").overall} == {
        ("cpo", 2),
        ("cpo (textbook)", 2),
    }


def test_the_stratified_bootstrap_agrees_with_scipys():
    rng = np.random.default_rng(1)
    samples = [rng.normal(mean, 1, size) for mean, size in ((0, 5), (3, 8), (10, 5))]
    value, interval = across_tasks(samples)

    def iqm(*tasks, axis=-1):
        return np.sort(np.concatenate(tasks, axis))[..., 4:-4].mean(axis)

    assert value == pytest.approx(iqm(*samples))
    assert interval == pytest.approx(
        stats.bootstrap(samples, iqm, method="percentile", rng=rng).confidence_interval, abs=0.05
    )
    assert across_tasks([samples[0], np.ones(1)])[1] is None
