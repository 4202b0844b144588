site_name: linkedmf
nav:
  - index.md
  - data.md
  - fitting.md
  - interpreting.md
  - imputation.md
  - recommending.md
  - saving.md
  - command-line.md
  - method.md
  - method-recommend.md
  - benchmarks.md
  - benchmarks-recommend.md
  - gpu.md
  - development.md
theme:
  name: readthedocs
  highlightjs: false
validation:
  anchors: warn
