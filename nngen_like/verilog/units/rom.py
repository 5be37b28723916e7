"""A program as a ROM with a readable listing."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from nngen_like.hardware.engine import Sequencer
from nngen_like.hardware.program import Instruction, Opcode, Program
from nngen_like.verilog.hdl.circuit import Circuit, Library, as_comment

_LINE = 116


def program_rom(library: Library, sequencer: Sequencer, program: Program) -> Circuit:
    """Veriloggen's nodes carry no comments and take long to print, so the listing is text."""
    unit, width, code = sequencer.unit, sequencer.instruction_bits, program.code[sequencer.unit]
    purpose = (
        f"The {unit} unit's program. An instruction sets a descriptor field, or adds to it if it is an address or a "
        "wait; ISSUE then hands the descriptor over. Values omit low bits that are always 0. The fields start with "
        "the first command's values."
    )
    rom = Circuit(library, f"{unit}_rom", purpose)
    rom.input(f"{unit}_fetch")
    rom.input(f"{unit}_pc", sequencer.address_bits)
    word = rom.reg("word", width)
    names = ["NONE", *(field.name.upper() for field in sequencer.fields)]
    opcodes = [f"{each.name} = {each.value}" for each in sorted({word.opcode for word in code})]
    *codes, last = (f"{name} = {number}" for number, name in enumerate(names))
    lines = [
        f"localparam [{sequencer.opcode_bits - 1}:0] {', '.join(opcodes)};",
        *wrapped([f"localparam [{sequencer.field_bits - 1}:0]", *(f"{each}," for each in codes), f"{last};"], ""),
        f"reg [{width - 1}:0] code [0:{len(code) - 1}];",
        f"reg [{width - 1}:0] from_rom;",
        f"always @(posedge clk) if ({unit}_fetch) from_rom <= code[{unit}_pc];",
        f"always @(posedge clk) if ({unit}_fetch) word <= from_rom;",
        *_listing(sequencer, program),
    ]
    rom.verbatim("\n".join(lines))
    rom.output(f"{unit}_instruction", width, word)
    return rom


def _listing(sequencer: Sequencer, program: Program) -> Iterator[str]:
    shifts: dict[str | None, int] = {field.name: field.shift for field in sequencer.fields}

    def statement(address: int, word: Instruction) -> str:
        value = word.value >> shifts.get(word.field, 0)
        literal = f"{'-' * (value < 0)}{sequencer.value_bits}'d{abs(value)}"
        return f"code[{address}] = {{{word.opcode.name}, {(word.field or 'none').upper()}, {literal}}};"

    depth = 1
    for job, words in itertools.groupby(enumerate(program.code[sequencer.unit]), lambda pair: pair[1].job):
        # A block for each step, since Yosys takes far longer to read one long one.
        yield f"initial begin  // step {job + 1}: {as_comment(program.steps[job])}"
        command = []
        for address, word in words:
            command.append(statement(address, word))
            if word.opcode is not Opcode.SET:
                depth = max(depth - (word.opcode in (Opcode.END, Opcode.SKIP)), 1)
                yield from wrapped(command, "  " * depth)
                depth, command = depth + (word.opcode in (Opcode.LOOP, Opcode.IF)), []
        yield from wrapped(command, "  " * depth) if command else ()
        yield "end"


def wrapped(items: Sequence[str], indent: str) -> Iterator[str]:
    line = indent + items[0]
    for item in items[1:]:
        if len(line) + len(item) >= _LINE:
            yield line
            line = f"{indent}   "
        line += f" {item}"
    yield line
