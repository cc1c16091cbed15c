site_name: polgp
site_description: Gaussian process regression for social scientists
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            members_order: source
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Start: index.md
  - Using polgp:
      - formulas.md
      - effects.md
      - fixed-effects.md
      - multilevel.md
      - outcomes.md
      - durations.md
      - maps.md
      - designs.md
      - ideal-points.md
      - model-selection.md
      - tables.md
      - saving.md
      - translation.md
  - Vignettes:
      - vignettes/paper.md
      - vignettes/wells.md
      - vignettes/survey.md
      - vignettes/vote.md
      - vignettes/motorcycle.md
      - vignettes/panel.md
      - vignettes/training.md
      - vignettes/incumbency.md
      - vignettes/laws.md
      - vignettes/schooling.md
      - vignettes/births.md
      - vignettes/kriging.md
      - vignettes/longitudinal.md
      - vignettes/maturation.md
      - vignettes/senate.md
  - Reference:
      - api.md
      - methods.md
      - design-methods.md
      - performance.md
      - calibration.md
      - architecture.md
