"""From a detector's ONNX file and a photo to a picture with boxes, through the RTL in Verilator.

    python examples/detect.py MODEL.onnx PHOTO -o boxes.png [--calibrate FOLDER]

It knows two kinds of file: YuNet, a face detector, from https://github.com/ShiqiYu/libfacedetection.train; and
Ultralytics' export of YOLOv8, whose one output is (1, 4 + classes, boxes).
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageDraw, ImageOps

from nngen_like.runtime import load_samples, open_bundle, run_bundle

LEAST_SCORE, MOST_OVERLAP, CROPS = 0.5, 0.4, 32
Found = tuple[np.ndarray, np.ndarray]  # boxes as centre and size in the input's pixels, and each one's class scores


def decode_yunet(outputs: dict[str, np.ndarray], width: int) -> Found:
    boxes, scores = [], []
    for stride in 8, 16, 32:
        offsets = outputs[f"bbox_{stride}"][0]
        rows, columns = np.divmod(np.arange(len(offsets)), width // stride)
        boxes.append(stride * np.hstack([offsets[:, :2] + np.column_stack([columns, rows]), np.exp(offsets[:, 2:])]))
        scores.append(np.sqrt(outputs[f"cls_{stride}"][0] * outputs[f"obj_{stride}"][0]))
    return np.concatenate(boxes), np.concatenate(scores)


def decode_yolo(outputs: dict[str, np.ndarray], width: int) -> Found:
    ((rows,),) = outputs.values()
    return rows[:4].T, rows[4:].T


def suppressed(corners: np.ndarray, scores: np.ndarray) -> list[int]:
    """The best of each group of boxes that overlap."""
    areas, kept = np.prod(corners[:, 2:] - corners[:, :2], 1), []
    for box in sorted(np.flatnonzero(scores > LEAST_SCORE), key=lambda box: -scores[box]):
        sides = np.minimum(corners[kept, 2:], corners[box, 2:]) - np.maximum(corners[kept, :2], corners[box, :2])
        shared = np.prod(sides.clip(0), 1)
        if np.all(shared <= MOST_OVERLAP * (areas[kept] + areas[box] - shared)):
            kept.append(box)
    return kept


def save_crops(photo: Image.Image, folder: Path) -> None:
    """For calibration, where there are no other photos."""
    rng = np.random.default_rng(0)
    for number in range(CROPS):
        size = rng.uniform(0.5, 1) * np.array(photo.size)
        corner = rng.random(2) * (photo.size - size)
        photo.crop((*corner, *(corner + size))).save(folder / f"{number}.png")


def main(model: Path, photo: Path, output: Path, calibrate: Path | None) -> None:
    graph = onnx.load(model, load_external_data=False).graph
    is_yunet = any(each.name == "bbox_8" for each in graph.output)
    if not is_yunet and [len(each.type.tensor_type.shape.dim) for each in graph.output] != [3]:
        sys.exit(f"{model} has the outputs of neither YuNet nor YOLOv8; write a function like decode_yolo for it")
    if output.exists():
        sys.exit(f"{output} exists, and is left alone; choose another name")
    picture = ImageOps.exif_transpose(Image.open(photo)).convert("RGB")
    pixels = ["--white", "255", "--channels", "bgr"] if is_yunet else ["--white", "1"]
    with tempfile.TemporaryDirectory() as crops, tempfile.TemporaryDirectory() as folder:
        save_crops(picture, Path(crops))
        options = "--calibrate", calibrate or crops, "--resize", "stretch", "--multipliers", "256", *pixels
        subprocess.run(
            [sys.executable, "-m", "nngen_like", "build", model, "-o", f"{folder}/out", *options], check=True
        )
        bundle = open_bundle(f"{folder}/out")
        results = run_bundle(bundle, load_samples(photo, bundle.input_ports, bundle.preparation), "verilator")

    height, width = bundle.input_ports[0].shape[2:]
    boxes, scores = (decode_yunet if is_yunet else decode_yolo)(results.outputs, width)
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    corners *= np.tile(np.divide(picture.size, (width, height)), 2)
    print(f"\nThe RTL took {results.cycles[0]:,} cycles, and found:")
    pen = ImageDraw.Draw(picture)
    for box in suppressed(corners, scores.max(1)):
        label = f"class {scores[box].argmax()}, {scores[box].max():.0%}"
        print(f"  {label}, at {np.rint(corners[box]).astype(int).tolist()}")
        pen.rectangle(corners[box].tolist(), outline="lime", width=3)
        pen.text(corners[box, :2] + 5, label, fill="lime")
    picture.save(output)
    print(f"Wrote {output}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("-o", "--output", type=Path, default="boxes.png")
    parser.add_argument(
        "--calibrate", type=Path, metavar="FOLDER", help="photos like yours (default: crops of the one)"
    )
    main(**vars(parser.parse_args()))
