"""A float network as an int8 step for NPUs, written as QDQ ONNX or as TFLite."""
