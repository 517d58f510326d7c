site_name: safe_po
site_dir: build/site
use_directory_urls: false # so that it opens from the disk
strict: true
theme:
  name: readthedocs
  highlightjs: false # which would come from the network
exclude_docs: /hooks.py
hooks: [docs/hooks.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., envs]
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            filters: ["!^_"]
            preload_modules: [safe_po_envs]
nav:
  - Start:
      - index.md
      - guide.md
      - auto.md
      - migrating.md
  - State the problem:
      - costs.md
      - limits.md
      - environments.md
      - simulators.md
      - checking.md
  - Be safe from the first step:
      - shields.md
      - controller.md
  - Shape the policy:
      - policies.md
      - state.md
  - Run many or long jobs:
      - sweeps.md
      - resuming.md
      - ray.md
      - trackers.md
  - Compare, publish and ship:
      - reports.md
      - after-training.md
  - Extend it:
      - own-algorithm.md
      - agent.md
  - Reference:
      - verdict.md
      - algorithms.md
      - adapting.md
      - tasks.md
      - navigation.md
      - safety-gymnasium.md
      - settings.md
      - metrics.md
      - python.md
      - parts.md
      - api.md
      - development.md
  - Benchmarks:
      - benchmarks.md
      - exact.md
