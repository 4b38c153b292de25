"""Training. Everything here but `data` and `presets` needs the `train` extra."""
