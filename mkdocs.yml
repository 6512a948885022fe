site_name: nodecwr
site_description: Node classification with a reject option, and a fast way to study it.
site_dir: build/docs
use_directory_urls: false  # so that the built pages also open from a disk
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
watch: [nodecwr, CHANGELOG.md]

theme:
  name: material
  font: false  # web fonts would come from another host
  icon: {logo: material/graph-outline}
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra_css: [style.css]

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # These are the anchors that git hosts make, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/docstring_examples.py]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

nav:
  - Start here: index.md
  - Tutorials:
      - Your first sweep: tutorial-sweep.md
      - Your first model: tutorial-tables.md
  - Compare methods:
      - Write and run a sweep: sweeps.md
      - Tune hyperparameters: searches.md
      - Add your own method: plugins.md
      - Read the reports: reports.md
      - Prediction sets and unseen classes: uncertainty.md
      - Track runs in MLflow: mlflow.md
      - Run on a cluster: clusters.md
      - Run on a GPU: gpus.md
  - Classify your own data:
      - Fit and predict: own-graph.md
      - Find a rare class: rare-class.md
      - Own scores, amounts, capacity and groups: decisions.md
      - Use edges, keys and several tables: links.md
      - Use text and vectors: columns.md
      - Keep the future out: time.md
      - Review the queue: reviewing.md
      - Run it every week: weekly-loop.md
      - Catch broken input: drift.md
      - Serve a model: serving.md
  - Reference:
      - Commands: commands.md
      - Python API: python.md
      - Keys: keys.md
      - Methods: methods.md
      - Rules, metrics and guarantees: rules.md
      - Graphs and splits: data.md
      - Table formats: tables.md
      - Threads and processes: threads.md
      - Glossary: glossary.md
      - Changelog: changelog.md
  - Results and design:
      - The default model: default-model.md
      - Performance: performance.md
      - Reproducing the papers: reproduction.md
      - Architecture: architecture.md
