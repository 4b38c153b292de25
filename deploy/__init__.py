"""Exporting graphs and building engines. Only `export` needs PyTorch."""
