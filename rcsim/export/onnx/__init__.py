"""ONNX graphs of float and of fixed-point networks."""
