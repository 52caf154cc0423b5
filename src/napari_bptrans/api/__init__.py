"""The public face: `open_project`, its objects and `Segmenter`."""
