"""The photos that scikit-image and scikit-learn ship, as ResNet-18's input. Calibration and test share no photo."""

from importlib.resources import files

import numpy as np
from PIL import Image

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZE = 224
CALIBRATION = "astronaut.png", "china.jpg", "motorcycle_left.png", "ihc.png", "camera.png", "grass.png", "coins.png"
TEST = "chelsea.png", "coffee.png", "rocket.jpg", "flower.jpg"


def photo(name: str) -> Image.Image:
    folders = files("skimage") / "data", files("sklearn") / "datasets" / "images"
    return Image.open(next(str(folder / name) for folder in folders if (folder / name).is_file())).convert("RGB")


def crops(names: tuple[str, ...], count: int) -> np.ndarray:
    """NCHW. The first crop of each photo is its middle; the others are seeded."""
    rng, photos, images = np.random.default_rng(0), list(map(photo, names)), []
    for index in range(count):
        image = photos[index % len(photos)]
        share, *place = (0.95, 0.5, 0.5) if index < len(photos) else (rng.uniform(0.4, 1), *rng.random(2))
        side = share * min(image.size)
        left, top = ((size - side) * at for size, at in zip(image.size, place, strict=True))
        images.append(image.resize((SIZE, SIZE), Image.Resampling.BICUBIC, (left, top, left + side, top + side)))
    return ((np.stack(images) / 255 - MEAN) / STD).transpose(0, 3, 1, 2).astype(np.float32)
