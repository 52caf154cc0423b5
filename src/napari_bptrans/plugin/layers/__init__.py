"""A project's frames and masks as napari layers."""
