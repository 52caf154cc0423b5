"""The Segmenter and its runtimes."""
