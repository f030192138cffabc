site_name: glmfit
strict: true
exclude_docs: "*.py"
theme:
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_if_no_docstring: false
            members_order: source
            heading_level: 3
markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.superfences
  - pymdownx.arithmatex: {generic: true}
  - docs.site_markdown:SiteMarkdown
nav:
  - index.md
  - Vignettes:
      - vignettes/1_first_fit.md
      - vignettes/2_why_the_sigmoid.md
      - vignettes/3_why_not_a_line.md
      - vignettes/4_how_it_is_fitted.md
      - vignettes/5_among_classifiers.md
      - vignettes/6_when_it_goes_wrong.md
      - vignettes/7_counts_and_costs.md
      - vignettes/8_large_data.md
      - vignettes/9_adjusted_risks.md
      - vignettes/10_grouped_data.md
      - vignettes/11_too_many_zeros.md
      - vignettes/12_curves.md
  - Models:
      - formulas.md
      - columns.md
      - families.md
      - parameters.md
      - designs.md
      - fixed-effects.md
      - mixed.md
      - smooths.md
      - penalties.md
  - Results:
      - inference.md
      - estimands.md
      - prediction.md
      - tables.md
      - pricing.md
  - Computation:
      - fitting.md
      - large-data.md
      - performance.md
  - Reference:
      - migrating.md
      - limits.md
      - api.md
      - saved-format.md
      - architecture.md
