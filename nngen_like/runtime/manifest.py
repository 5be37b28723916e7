"""A bundle's files, written and read. docs/command.md describes them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from nngen_like.core.boundary import Port
from nngen_like.core.errors import InputError
from nngen_like.core.placement import Placement
from nngen_like.core.records import from_record
from nngen_like.hardware.accelerator import Accelerator
from nngen_like.operators.graph import externs

from .bundle import Bundle, Connection
from .host_json import (
    call_from_json,
    call_to_json,
    ends_from_json,
    ends_to_json,
    grid_from_json,
    grid_to_json,
    host_graph_from_json,
    host_graph_to_json,
    range_from_json,
    range_to_json,
)
from .images import Preparation
from .input_range import InputRange
from .migrate import from_format_1
from .parameter_file import parameter_file
from .stored_graph import graph_from_json, graph_to_json
from .vocabulary import TOKENIZER_FILE, Vocabulary

FORMAT = 2
MANIFEST = "manifest.json"


def verilog_file(bundle: Bundle) -> str:
    return f"{bundle.accelerator.top}.v"


def bundle_files(bundle: Bundle) -> dict[str, bytes]:
    accelerator, parameters = bundle.accelerator, parameter_file(bundle)
    files: dict[str, bytes] = {}
    calls = [call_to_json(op.func, f"call{n}.onnx", files) for n, op in enumerate(externs(bundle.graph_outputs))]
    manifest: dict[str, Any] = {
        "format": FORMAT,
        "top": accelerator.top,
        "verilog": verilog_file(bundle),
        "interface": "stream" if accelerator.streams else "memory",
        "graph": "graph.json",
        "parameters": {
            "file": "parameters.bin",
            "address": accelerator.parameters_address,
            "bytes": len(parameters),
            "weight_bytes": len(bundle.parameters),
        },
        "inputs": [
            _connection_to_json(each, accelerator, accelerator.inputs) | {"range": range_to_json(each.range)}
            for each in bundle.inputs
        ],
        "outputs": [_connection_to_json(each, accelerator, accelerator.outputs) for each in bundle.outputs],
        "host": ends_to_json(bundle.ends, files) | {"calls": calls},
        "original": host_graph_to_json(bundle.original, "original.onnx", files),
        "images": asdict(bundle.preparation),
        "accuracy": None if bundle.accuracy is None else dict(bundle.accuracy),
        "multipliers": accelerator.multipliers,
        "macs": accelerator.macs,
        "predicted_cycles": accelerator.predicted_cycles,
        "accelerator": accelerator.to_json(),
    }
    if vocabulary := bundle.vocabulary:
        files[TOKENIZER_FILE], manifest["vocabulary"] = (
            vocabulary.tokenizer,
            {"file": TOKENIZER_FILE, "stop": vocabulary.stop},
        )
    graph = graph_to_json(bundle.graph_inputs, bundle.graph_outputs, accelerator.parameters_address)
    files |= {
        manifest["graph"]: json.dumps(graph).encode(),
        manifest["verilog"]: accelerator.verilog.encode(),
        manifest["parameters"]["file"]: parameters,
    }
    manifest["checksums"] = {name: _checksum(data) for name, data in files.items()}
    manifest["checksum"] = _manifest_checksum(manifest)
    return files | {MANIFEST: json.dumps(manifest, indent=2).encode()}


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _manifest_checksum(manifest: dict[str, Any]) -> str:
    """Of its values, whatever their layout."""
    return _checksum(json.dumps({key: value for key, value in manifest.items() if key != "checksum"}).encode())


def is_bundle(folder: Path) -> bool:
    """Of any format, and whole or not. Other programs write a manifest.json too, so the keys count."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(manifest, dict) and {"format", "top", "verilog", "parameters"} <= manifest.keys()


def open_bundle(folder: str | PathLike[str]) -> Bundle:
    if not is_bundle(folder := Path(folder)):
        raise InputError(f"{folder} is not a bundle, or its {MANIFEST} is damaged; make one with 'nngen-like build'")
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["format"] not in (1, FORMAT):
        raise InputError(
            f"{folder} has the format {manifest['format']!r}, and this version reads 1 to {FORMAT}; "
            "upgrade nngen-like, or build the bundle again"
        )
    try:
        return _read(folder, manifest)
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}; build the bundle again") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise InputError(f"the bundle {folder} is damaged: {cause}; build it again") from None


def _read(folder: Path, manifest: dict[str, Any]) -> Bundle:
    def read(file: str) -> bytes:
        data = (folder / file).read_bytes()
        if _checksum(data) != manifest["checksums"][file]:
            raise ValueError(f"{file} is not as it was written")
        return data

    if manifest.get("checksum") != _manifest_checksum(manifest):
        raise ValueError(f"{MANIFEST} is not as it was written")
    if manifest["format"] == 1:
        manifest = from_format_1(manifest)
    parameters = np.frombuffer(read(manifest["parameters"]["file"]), np.uint8, manifest["parameters"]["weight_bytes"])
    graph = json.loads(read(manifest["graph"]))
    calls = [call_from_json(each, read) for each in manifest["host"]["calls"]]
    return Bundle(
        from_record(Accelerator, manifest["accelerator"] | {"verilog": read(manifest["verilog"]).decode()}),
        parameters,
        *graph_from_json(graph, parameters, calls),
        inputs=tuple(_connection_from_json(each, range_from_json(each["range"])) for each in manifest["inputs"]),
        outputs=tuple(map(_connection_from_json, manifest["outputs"])),
        ends=ends_from_json(manifest["host"], read),
        original=manifest["original"] and host_graph_from_json(manifest["original"], read),
        preparation=from_record(Preparation, manifest["images"]),
        accuracy=manifest["accuracy"],
        vocabulary=(words := manifest.get("vocabulary")) and Vocabulary(read(words["file"]), tuple(words["stop"])),
    )


def _connection_to_json(
    connection: Connection, accelerator: Accelerator, placements: Sequence[Placement]
) -> dict[str, Any]:
    placement = placements[connection.slot]
    stored = {"dtype": str(placement.dtype), "shape": placement.shape, "row_length": placement.row_length}
    memory = {
        "slot": connection.slot,
        "address": placement.address,
        "bytes": accelerator.bytes_of(placement),
        "stored": stored,
    }
    return asdict(connection.port) | grid_to_json(connection.grid) | memory


def _connection_from_json(data: dict[str, Any], expected: InputRange | None = None) -> Connection:
    return Connection(from_record(Port, data), grid_from_json(data), data["slot"], expected)
