site_name: linkedmf
nav:
  - index.md
  - data.md
  - fitting.md
  - interpreting.md
  - imputation.md
  - recommending.md
  - scale.md
  - choosing.md
  - from-r.md
  - saving.md
  - command-line.md
  - Vignettes:
      - vignettes/cll.md
      - vignettes/ucec.md
      - vignettes/citeseq.md
      - vignettes/pan_cancer.md
      - vignettes/one_matrix.md
      - vignettes/linked.md
      - vignettes/uniqueness.md
      - vignettes/brca.md
      - vignettes/expression.md
      - vignettes/recommending.md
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
