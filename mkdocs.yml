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
      - tutorial.md
  - Jobs:
      - few-steps.md
      - robots.md
      - signing-off.md
      - comparing.md
      - not-learning.md
      - migrating.md
  - Reference:
      - costs.md
      - environments.md
      - simulators.md
      - tasks.md
      - policies.md
      - shields.md
      - controller.md
      - agent.md
      - long-runs.md
      - stress.md
      - reports.md
      - after-training.md
      - settings.md
      - metrics.md
      - python.md
      - api.md
      - own-algorithm.md
      - parts.md
      - benchmarks.md
  - Inner workings:
      - verdict.md
      - algorithms.md
      - auto.md
      - adapting.md
      - development.md
