"""The napari face: the only package that imports napari, Qt or magicgui."""
