"""The neural networks, their normalizers, and their export to ONNX."""
