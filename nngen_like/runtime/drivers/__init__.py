"""The Python and C drivers of a bundle: the sources in this folder, with a design's numbers filled in."""

from .generate import driver_files, driver_name
