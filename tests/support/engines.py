"""Small engines, which are quick to compile."""

from functools import cache

from nngen_like.api.engines.make import as_held
from nngen_like.api.engines.standard import Extras, standard_engine

SMALL = {
    **{"maxi_datawidth": 32, "maxi_ports": 2, "scratchpad": 4096, "dsp_packing": True, "window_taps": 3},
    **{"array_inputs": 4, "array_outputs": 8, "array_pixels": 2, "requantizers": 4, "vector_lanes": 8},
    **{"input_buffer": 4096, "weight_buffer": 8192, "stage_buffer": 2048},
}


@cache
def small_standard_engine(**options):
    """It has every part of a board's."""
    return as_held(
        standard_engine(SMALL | options, Extras(2, 5, 64, taps_in_logic=1, processor_lanes=4)),
        "small_engine",
        "xc7",
        100,
    )
