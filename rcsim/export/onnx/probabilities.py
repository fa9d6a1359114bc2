"""A classifier's graph with one more output, the softmax of its scores."""

from __future__ import annotations

from dataclasses import replace

import onnx

from rcsim.export.artifact import Artifact
from rcsim.export.onnx.graph import Graph
from rcsim.network import AnyNetwork, IntegerNetwork, Signature


def with_probabilities(artifact: Artifact, network: AnyNetwork, signature: Signature) -> Artifact:
    sharpness = 1 / signature.calibrated().temperature
    if network.score_pool and network.score_pool.kinds == ("mean",):
        raise ValueError(
            'With pool="mean" alone, a graph gives the scores of each step, so it has no probabilities of a sequence. '
            'Take the softmax of their mean over the metadata\'s temperature, or train with pool=["mean", "last"].'
        )
    model, graph, scores = onnx.load_from_string(artifact.files[""]), Graph(), "output"
    graph.scope = "probabilities/"
    if isinstance(network, IntegerNetwork):
        scores = graph.node("Cast", scores, to=onnx.TensorProto.FLOAT)
        sharpness *= network.output_coding.scale[0]
    graph.node("Softmax", graph.scaled(scores, sharpness), output="probabilities", axis=1)
    model.graph.node.extend(graph.nodes)
    model.graph.initializer.extend(graph.constants)
    (shares := model.graph.output.add()).CopyFrom(model.graph.output[0])
    shares.name, shares.type.tensor_type.elem_type = "probabilities", onnx.TensorProto.FLOAT
    return replace(artifact, content=model.SerializeToString())
