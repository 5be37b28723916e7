"""A user's matrix-vector block: its declaration, its Verilog, and the checks that the two agree."""

from .check import checked_ports
from .declaration import Intrinsic

__all__ = ["Intrinsic", "checked_ports"]
