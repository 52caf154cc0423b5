"""Networks as ONNX graphs. Run this module to write the package's graphs again."""

import logging
import threading
import warnings

import onnx
import torch
from onnx import TensorProto
from onnx.helper import make_tensor_value_info
from onnxscript.optimizer import optimize

from napari_bptrans.inference.onnx_runtime import WEIGHT_PREFIX, bundled_graph
from napari_bptrans.inference.torch_runtime import InferenceNetwork
from napari_bptrans.model.catalogue import ModelFile, find_model, find_refiner
from napari_bptrans.model.checkpoint import load_network
from napari_bptrans.model.convert import read_safetensors
from napari_bptrans.model.encoders import merge_adapters
from napari_bptrans.progress import finish

_EXPORTING = threading.Lock()  # torch's exporter changes global state.


def export(model: ModelFile, *, optimise: bool = True) -> onnx.ModelProto:
    network = load_network(model)
    merge_adapters(network)
    size = model.config.size
    pixels = torch.zeros(1, size, size, model.config.channels, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with _EXPORTING, warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            InferenceNetwork(network).eval(),
            (pixels,),
            input_names=["pixels"],
            optimize=optimise,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


def export_without_weights(model: ModelFile) -> onnx.ModelProto:
    """A graph that any checkpoint of this shape can fill, by the names of its weights."""
    exported = export(model, optimise=False)
    stored = {WEIGHT_PREFIX + key for key in read_safetensors(model.path)}
    weights = [tensor for tensor in exported.graph.initializer if tensor.name in stored]
    # As inputs, weights are not folded into other constants.
    for tensor in weights:
        exported.graph.initializer.remove(tensor)
        as_input = make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        exported.graph.input.append(as_input)
    exported = optimize(exported)
    graph = exported.graph
    del graph.input[1:]
    for tensor in weights:
        empty = graph.initializer.add(
            name=tensor.name, data_type=tensor.data_type, dims=tensor.dims
        )
        empty.data_location = TensorProto.EXTERNAL
        empty.external_data.add(key="location", value="checkpoint")
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")  # Stack traces, with local paths.
    return exported


if __name__ == "__main__":
    for bundled in (finish(find_model("fast")), finish(find_refiner())):
        onnx.save(export_without_weights(bundled), bundled_graph(bundled.config))
