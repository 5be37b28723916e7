"""A board's LiteX system with a bundle's core and LiteX's BIOS, for firmware of your own.

    pip install '.[litex]'
    python examples/litex_soc.py BUNDLE --board arty-a7-35t -o build/soc

It writes the Verilog, the constraints and the C headers, with no vendor tool and no compiler. Nothing that it writes
has run on a board.
"""

import argparse
import logging
from pathlib import Path

from litex.soc.integration.builder import Builder

from nngen_like import InputError
from nngen_like.hardware.boards import load_board
from nngen_like.runtime import open_bundle
from nngen_like.runtime.soc.system import add_accelerator, board_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bundle", type=Path, help="a folder from 'nngen-like build'")
    parser.add_argument("--board", choices=("arty-a7-35t", "arty-a7-100t", "ulx3s-85f"), required=True)
    parser.add_argument("-o", "--output", type=Path, default="build/soc", metavar="DIR")
    parser.add_argument("--build", action="store_true", help="also compile the BIOS and the bitstream (untried)")
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    try:
        accelerator, board = open_bundle(arguments.bundle).accelerator, load_board(arguments.board)
        for_the_bios = {"integrated_rom_size": 0x2_0000, "integrated_sram_size": 0x2000, "uart_baudrate": 115_200}
        add_accelerator(soc := board_system(board, board.clock_mhz, **for_the_bios), accelerator)
        soc.platform.add_source(str(arguments.bundle / f"{accelerator.top}.v"), copy=True)
        tools = {"compile_software": arguments.build, "compile_gateware": arguments.build}
        Builder(soc, output_dir=str(arguments.output), **tools).build(build_name="soc")
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
    print(f"Wrote {arguments.output / 'gateware' / 'soc.v'}.")


if __name__ == "__main__":
    main()
