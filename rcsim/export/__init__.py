"""Writers for other runtimes. They only write; `devices.verify` checks what they wrote."""

from rcsim.export.artifact import Artifact
from rcsim.export.c_library import c_library
from rcsim.export.description import describe
from rcsim.export.firmware import firmware
from rcsim.export.onnx_model import onnx_file, onnx_model
from rcsim.export.qdq import qdq_file
from rcsim.export.recognition import GRAPH
from rcsim.export.tflite import tflite_file
from rcsim.export.verilog_core import verilog_core

__all__ = [
    "GRAPH",
    "Artifact",
    "c_library",
    "describe",
    "firmware",
    "onnx_file",
    "onnx_model",
    "qdq_file",
    "tflite_file",
    "verilog_core",
]
