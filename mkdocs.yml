site_name: jaxops
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Running Paddle models: models.md
  - Porting from Paddle: porting.md
  - Layers: layers.md
  - Flax and Equinox: flax-equinox.md
  - Graphs: graphs.md
  - Neighbours and molecules: neighbours.md
  - Distances and matrices: numerics.md
  - The rules all ops obey: rules.md
  - Transformations and many devices: transformations.md
  - GPUs and TPUs: accelerators.md
  - Performance: performance.md
  - Support table: support.md
  - Auditing your own op: testing.md
  - Changelog: changelog.md
  - Working on jaxops: architecture.md
  - API reference:
      - Index: api.md
      - jaxops: api/jaxops.md
      - linalg: api/linalg.md
      - fft: api/fft.md
      - signal: api/signal.md
      - vision: api/vision.md
      - geometric: api/geometric.md
      - spatial: api/spatial.md
      - nn: api/nn.md
      - testing: api/testing.md
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
            show_root_heading: true
            show_source: false
            separate_signature: true
