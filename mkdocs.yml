site_name: kmeanspp
theme: readthedocs
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            inherited_members: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Choosing an algorithm: index.md
  - Coming from scikit-learn: scikit-learn.md
  - Choosing k: choosing-k.md
  - The family:
      - k-means||: parallel.md
      - Mini-batch: minibatch.md
      - Bisecting: bisecting.md
      - Canopy: canopy.md
  - The command:
      - Usage: command.md
      - Files: files.md
  - Texts and baskets: texts.md
  - Large data: large-data.md
  - The GPU: gpu.md
  - Saved models: saved-models.md
  - How it works: how-it-works.md
  - Benchmarks: benchmarks.md
  - Speed of the command and the rest: speed.md
  - Reference: reference.md
