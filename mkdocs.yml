site_name: linkedmf
nav:
  - index.md
  - data.md
  - fitting.md
  - interpreting.md
  - sharing.md
  - imputation.md
  - recommending.md
  - scale.md
  - choosing.md
  - from-r.md
  - saving.md
  - command-line.md
  - api.md
  - glossary.md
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
  - Inside:
      - method.md
      - method-recommend.md
      - benchmarks.md
      - benchmarks-recommend.md
      - gpu.md
      - architecture.md
      - development.md
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
