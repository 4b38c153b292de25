"""The model folder: what it holds, and how it is read and replaced."""
