"""A LiteX system around a bundle's core: a RISC-V processor that runs the C driver, and LiteDRAM."""

from .simulation import simulated_link
from .sources import SOC_TOP, board_sources, check_soc, soc_board
