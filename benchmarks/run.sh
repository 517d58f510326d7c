#!/bin/sh
# Repeats the returns in docs/benchmarks.md. Run it from the project's root. It goes on where it stopped.
set -eu

measure() {
    name=$1 sweep=$2
    shift 2
    runs="runs/benchmarks/$name" report="runs/reports/$name" results="benchmarks/results/$name"
    safe-po sweep --config "benchmarks/$sweep.toml" --out "$runs" "$@"
    safe-po report "$runs" --out "$report"
    mkdir -p "$results"
    cp "$report/summary.md" "$report/runs.csv" "$results"
    [ "$sweep" = departures ] || cp "$report"/figures/*.pdf "$results"
}

for sweep in cpo cpo-ant cpo-humanoid no-presets algorithms limit-zero circle; do
    measure "$sweep" "$sweep"
done
for departure in margin=0 early-margins=1 final-log-std=none decay-to=1 max-kl=0.01 \
    skip-silent=false integral-gain=0 textbook=true; do
    measure "departures/$departure" departures "--$departure"
done
