"""Turning an FP32 ONNX graph into an INT8 one. Needs no PyTorch."""
