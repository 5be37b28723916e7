"""timm's ResNet-18 from Hugging Face, written as an ONNX file without needing PyTorch."""

import json
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

WEIGHTS = "timm/resnet18.a1_in1k"
CLASS_NAMES = "microsoft/resnet-50"  # only its config.json, which lists ImageNet's classes


def class_names() -> list[str]:
    labels = json.loads(Path(hf_hub_download(CLASS_NAMES, "config.json")).read_text("utf-8"))["id2label"]
    return [labels[str(number)].split(",")[0] for number in range(len(labels))]


class Exporter:
    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []

    def node(self, operator: str, name: str, *inputs: str, **attributes: object) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(self, x: str, conv: str, norm: str, stride: int) -> str:
        reach = self.weights[f"{conv}.weight"].shape[-1] // 2
        x = self.node("Conv", conv, x, f"{conv}.weight", strides=[stride] * 2, pads=[reach] * 4)
        statistics = (f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var"))
        return self.node("BatchNormalization", norm, x, *statistics)

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.node("Relu", f"{name}.act1", self.conv(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv(y, f"{name}.conv2", f"{name}.bn2", 1)
        if stride > 1:
            x = self.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", f"{name}.act2", self.node("Add", f"{name}.add", y, x))

    def network(self, image: str) -> str:
        x = self.node("Relu", "act1", self.conv(image, "conv1", "bn1", 2))
        x = self.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in 1, 2, 3, 4:
            x = self.block(self.block(x, f"layer{layer}.0", 1 if layer == 1 else 2), f"layer{layer}.1", 1)
        x = self.node("Flatten", "features", self.node("GlobalAveragePool", "global_pool", x))
        return self.node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)


def export(path: Path) -> None:
    exporter = Exporter(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    ends = {"image": (1, 3, 224, 224), exporter.network("image"): (1, 1000)}
    image, logits = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends.items())
    used = dict.fromkeys(name for node in exporter.nodes for name in node.input if name in exporter.weights)
    weights = [numpy_helper.from_array(exporter.weights[name], name) for name in used]
    graph = helper.make_graph(exporter.nodes, "resnet18", [image], [logits], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
