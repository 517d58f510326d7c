"""Repeat the returns in docs/benchmarks.md, and rewrite benchmarks/results. It goes on where it stopped."""

import argparse
import shutil
import sys
from pathlib import Path

from safe_po.cli import main as safe_po

HERE = Path(__file__).parent
SWEEPS = ("cpo", "cpo-ant", "cpo-humanoid", "no-presets", "algorithms", "limit-zero", "circle", "departures")
DEPARTURES = (
    "margin=0",
    "early-margins=1",
    "final-log-std=none",
    "decay-to=1",
    "max-kl=0.01",
    "skip-silent=false",
    "integral-gain=0",
    "textbook=true",
)


def measure(sweep: str, departure: str = "") -> None:
    name, flags = Path(sweep, departure), [f"--{departure}"] if departure else []
    runs, report, results = "runs/benchmarks" / name, "runs/reports" / name, HERE / "results" / name
    training = ["sweep", "--config", str(HERE / "sweeps" / f"{sweep}.toml"), "--out", str(runs), *flags]
    if status := safe_po(training) or safe_po(["report", str(runs), "--out", str(report)]):
        sys.exit(status)
    results.mkdir(parents=True, exist_ok=True)
    figures = [] if departure else report.glob("figures/*.pdf")
    for file in (report / "summary.md", report / "runs.csv", *figures):
        shutil.copy(file, results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", nargs="+", choices=SWEEPS, default=SWEEPS)
    for sweep in parser.parse_args().sweeps:
        for departure in DEPARTURES if sweep == "departures" else [""]:
            measure(sweep, departure)
