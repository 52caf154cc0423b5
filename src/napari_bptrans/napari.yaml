name: napari-bptrans
display_name: BP-Trans
categories: [Segmentation, Annotation]
contributions:
  commands:
    - id: napari-bptrans.segment
      title: Segment polyps
      python_name: napari_bptrans.plugin.panels.segment_panel:SegmentPanel
    - id: napari-bptrans.review
      title: Review
      python_name: napari_bptrans.plugin.panels.review_panel:ReviewPanel
    - id: napari-bptrans.fine_tune
      title: Fine-tune
      python_name: napari_bptrans.plugin.panels.fine_tune_panel:FineTunePanel
    - id: napari-bptrans.batch
      title: Batch label
      python_name: napari_bptrans.plugin.panels.batch_panel:BatchPanel
    - id: napari-bptrans.read
      title: Open endoscopy data or a BP-Trans project
      python_name: napari_bptrans.plugin.reader:get_reader
    - id: napari-bptrans.write
      title: Save polyp masks
      python_name: napari_bptrans.plugin.writer:write_masks
    - id: napari-bptrans.sample
      title: Synthetic colonoscopy clip
      python_name: napari_bptrans.plugin.sample:sample_layers
  widgets:
    - {command: napari-bptrans.segment, display_name: Segment polyps, tabify: true}
    - {command: napari-bptrans.review, display_name: Review, tabify: true}
    - {command: napari-bptrans.fine_tune, display_name: Fine-tune, tabify: true}
    - {command: napari-bptrans.batch, display_name: Batch label, tabify: true}
  readers:
    - command: napari-bptrans.read
      accepts_directories: true
      filename_patterns: [
        "*.mp4", "*.m4v", "*.mov", "*.mkv", "*.webm", "*.avi", "*.wmv", "*.asf",
        "*.mpg", "*.mpeg", "*.vob", "*.ts", "*.mts", "*.m2ts", "*.dcm", "*.sqlite",
        "*.jpg", "*.jpeg", "*.png", "*.bmp", "*.webp", "*.tif", "*.tiff",
      ]
  writers:
    - command: napari-bptrans.write
      display_name: Polyp masks
      layer_types: [labels]
      filename_extensions: [.tif, .tiff, .png, .json, .csv]
  sample_data:
    - command: napari-bptrans.sample
      key: synthetic_clip
      display_name: Synthetic colonoscopy clip
