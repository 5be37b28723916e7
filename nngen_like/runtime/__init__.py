"""Open a bundle and run it. Nothing here depends on the compiler."""

from nngen_like.core.packing import checked_samples

from .arrays import save_results
from .bundle import Bundle, Connection
from .data import holds_images, load_samples
from .decoding import stream_tokens
from .execute import BACKENDS, Results, run_bundle, run_floats
from .images import Preparation
from .manifest import open_bundle
from .range_limits import with_input_ranges
