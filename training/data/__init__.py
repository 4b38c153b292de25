"""Labelled photos on disk: a reader for each layout, and the split. Needs no PyTorch."""
