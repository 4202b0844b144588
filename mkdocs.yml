site_name: linkedmf
nav:
  - index.md
  - data.md
  - fitting.md
  - imputation.md
  - command-line.md
  - method.md
  - benchmarks.md
  - gpu.md
  - development.md
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
