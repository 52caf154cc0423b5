"""``python -m napari_bptrans``, which is how torchrun starts the command line."""

from napari_bptrans.cli.app import main

if __name__ == "__main__":
    main()
