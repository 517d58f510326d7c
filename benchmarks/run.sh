#!/bin/sh
# Repeats the returns in docs/benchmarks.md. Run it from the project's root. It goes on where it stopped.
set -eu
runs=runs/benchmarks

for sweep in cpo cpo-ant cpo-humanoid no-presets algorithms; do
    safe-po sweep --config "benchmarks/$sweep.toml"
done
for departure in --margin=0 --early-margins=1 --final-log-std=none --decay-to=1 --max-kl=0.01 \
    --skip-silent=false --integral-gain=0 --textbook=true; do
    safe-po sweep --config benchmarks/departures.toml "$departure"
done

publish() {
    name=$1
    shift
    safe-po report "$@" --out "$runs/reports/$name"
    mkdir -p "benchmarks/results/$name"
    cp "$runs/reports/$name/summary.md" "$runs/reports/$name/runs.csv" "benchmarks/results/$name"
}
publish cpo "$runs/cpo"
publish no-presets "$runs/no-presets"
publish algorithms "$runs/algorithms"
publish departures "$runs/departures" "$runs"/algorithms/cpo-*
