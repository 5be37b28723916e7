"""The parameter file: the bytes that the hardware reads, then all else that retraining changes.

The trailer comes last, so that a host which loads the whole file puts it in scratch memory, where it does no harm.
docs/drivers.md has the layout.
"""

from __future__ import annotations

import struct
import zlib

from .bundle import Bundle
from .interface import interface_of

MAGIC, VERSION = b"NNGP", 1
_FOOTER_BYTES = 24
_WIDEST_BUS_BYTES = 64


def parameter_file(bundle: Bundle) -> bytes:
    interface, weights = interface_of(bundle), bundle.parameters.tobytes()
    data = weights + b"".join(struct.pack("<dq", grid.scale, grid.zero_point) for grid in interface.grids)
    data += b"".join(struct.pack("<I", len(graph.model)) + graph.model for graph in interface.graphs)
    data += bytes(-(len(data) + _FOOTER_BYTES) % _WIDEST_BUS_BYTES)
    data += struct.pack("<4I4s", len(weights), bundle.accelerator.design_hash, interface.layout_hash, VERSION, MAGIC)
    return data + struct.pack("<I", zlib.crc32(data))
