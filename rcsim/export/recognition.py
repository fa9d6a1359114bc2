"""Telling the graph files that rcsim writes from other files."""

from __future__ import annotations

from pathlib import Path

from rcsim.overwriting import Kind

# Behind an ONNX model's IR version comes its producer's name.
_ONNX_PRODUCER = b"\x12\x05rcsim"


def _is_graph(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(2 + len(_ONNX_PRODUCER))
        return head[2:] == _ONNX_PRODUCER or (head[4:8] == b"TFL3" and b"rcsim" in file.read())


GRAPH = Kind("a graph that rcsim exported", _is_graph)
