site_name: napari-bptrans
site_description: Label colonoscopy polyps in napari
strict: true
exclude_docs: screenshots.py
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another host.
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorial: index.md
  - Installing: install.md
  - Panels and keys: napari.md
  - Lesions: lesions.md
  - Deciding over time: video.md
  - Fine-tuning: fine-tuning.md
  - Batch labelling and clusters: batch.md
  - Command line: command-line.md
  - Python: python.md
  - Export and import: exchange.md
  - Inputs, projects and limits: formats.md
  - Model card: models.md
  - Performance and GPUs: performance.md
  - Training and the method: training.md
  - Contributing: contributing.md
