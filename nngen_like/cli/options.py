"""The options that several commands share."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path

import onnx

from nngen_like.api.build import import_ragged, with_state
from nngen_like.core.boundary import Value
from nngen_like.core.errors import InputError
from nngen_like.onnx_import import FloatModel, fix_shapes, fix_values, import_model, load_model
from nngen_like.runtime import Preparation

DATA_FORMS = "an .npy, an .npz keyed by input name, a folder of images or one image"


def say(progress: str) -> None:
    print(progress, flush=True)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    add_model_options(parser)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=SIZES",
        help="set dynamic axes or the batch, as INPUT=1,3,224,224 or AXIS=224; may be repeated",
    )
    parser.add_argument(
        "--fix", action="append", default=[], metavar="INPUT=VALUE", help="make an input a constant; may be repeated"
    )
    parser.add_argument(
        "--host",
        action="append",
        default=[],
        metavar="NODE",
        help="leave a node, or every node of an operator, to the host; may be repeated",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        type=Path,
        metavar="FILE.py",
        help="first run this Python file, which may register kernels for ONNX nodes; may be repeated",
    )
    parser.add_argument(
        "--ragged", action="store_true", help="compute only the tokens that the attention's padding mask shows"
    )
    parser.add_argument(
        "--max-tokens",
        type=int,
        metavar="N",
        help="the most in one run, with --ragged (default: batch x length) or --context (default: 32)",
    )
    parser.add_argument(
        "--state",
        action="append",
        default=[],
        metavar="IN=OUT",
        help="that output is the next run's input; may be repeated",
    )


def wants_streams(arguments: argparse.Namespace) -> bool:
    return getattr(arguments, "interface", None) == "stream" or getattr(arguments, "unroll", False)


def add_interface_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--interface",
        choices=("memory", "stream"),
        help="'stream' keeps the weights on chip, and has AXI4-Streams for its only ports (default: memory)",
    )


def import_for(arguments: argparse.Namespace, original: onnx.ModelProto) -> FloatModel:
    def load(more: list[str]) -> FloatModel:
        # An engine has no circuits for a few bits, and a stream's reader may be no processor.
        keep_widths, host_softmax = not getattr(arguments, "engine", None), not wants_streams(arguments)
        host = [*arguments.host, *more]
        return import_model(original, host=host, host_ends=True, keep_widths=keep_widths, host_softmax=host_softmax)

    if arguments.max_tokens is not None and not arguments.ragged:
        raise InputError("--max-tokens limits a ragged batch; add --ragged, or for a decoder --context")
    if wants_streams(arguments) and (arguments.ragged or arguments.state):
        raise InputError("--ragged and --state need a host, which a stream design does not have; leave them out")
    if arguments.ragged and arguments.state:
        raise InputError("--state takes consecutive frames of one size; leave out --ragged")
    return import_ragged(load, arguments.max_tokens) if arguments.ragged else with_state(load([]), arguments.state)


def read_model(arguments: argparse.Namespace) -> onnx.ModelProto:
    model = load_model(arguments.model)
    fix_values(model, arguments.fix)
    fix_shapes(model, arguments.shape)
    return model


def add_image_arguments(parser: argparse.ArgumentParser, description: str) -> None:
    group = parser.add_argument_group("images", f"input = (pixel - mean) / std. {description}")
    group.add_argument("--mean", nargs="+", metavar="M", help="one value, or one for each channel (default: 0)")
    group.add_argument("--std", nargs="+", metavar="S", help="one value, or one for each channel (default: 1)")
    group.add_argument(
        "--white",
        type=float,
        metavar="W",
        help="a white pixel's value, usually 1 or 255. A float input needs it, unless --mean or --std shows it",
    )
    group.add_argument("--resize", choices=("crop", "stretch"), help="for another aspect ratio (default: crop)")
    group.add_argument("--channels", choices=("rgb", "bgr"), help="the model's order of colours (default: rgb)")


def preparation_from(arguments: argparse.Namespace, remembered: Preparation) -> Preparation:
    given = {name: getattr(arguments, name) for name in ("white", "resize", "channels")}
    given |= {name: _numbers(name, words) for name in ("mean", "std") if (words := getattr(arguments, name))}
    merged = dataclasses.replace(remembered, **{name: value for name, value in given.items() if value is not None})
    if arguments.white is not None or merged.implied_white == remembered.implied_white:
        return merged
    # A new --mean or --std may leave the scale open, or be in units that a remembered white of 1 cannot have.
    if merged.implied_white is None:
        return dataclasses.replace(merged, white=remembered.white or remembered.implied_white)
    return dataclasses.replace(merged, white=None) if remembered.white == 1 else merged


def describe_preparation(preparation: Preparation, port: Value) -> str:
    how = preparation.with_defaults(port)
    mean, std = (",".join(f"{value:g}" for value in values) for values in (how.mean, how.std))
    scaling = f"--mean {mean} --std {std} --white {how.white:g}"
    return f"Read images with {scaling} --resize {how.resize} --channels {how.channels}."


def _numbers(option: str, words: list[str]) -> tuple[float, ...]:
    text = " ".join(words)
    try:
        return tuple(map(float, text.strip("[]()").replace(",", " ").split()))
    except ValueError:
        raise InputError(f"--{option} {text}: give numbers, such as --{option} 0.5,0.5,0.5") from None
