"""A thin layer over Veriloggen's Module that keeps every width exact."""

from __future__ import annotations

import functools
import re
import textwrap
from collections.abc import Mapping
from importlib import resources

import veriloggen as vg

from .wiring import Bits, Node, Signal, expression, join, number


@functools.cache
def _block_text(name: str) -> str:
    return (resources.files("nngen_like.verilog") / "blocks" / f"{name}.v").read_text(encoding="utf-8")


class Library:
    """The modules of one design. Their names start with the design's, so two designs fit in one project."""

    def __init__(self, design: str) -> None:
        self.design = design
        self._names: set[str] = set()
        self._blocks: dict[str, vg.StubModule] = {}

    def claim(self, name: str) -> str:
        # Veriloggen would silently keep one of two modules that share a name.
        assert name not in self._names, name
        self._names.add(name)
        return f"{self.design}_{name}" if name else self.design

    def block(self, name: str) -> vg.StubModule:
        """A hand-written block. Its text includes the blocks that it needs and that no other has brought."""
        if name not in self._blocks:
            self._blocks[name] = vg.StubModule(self.claim(name), code=self._text(name))
        return self._blocks[name]

    def _text(self, name: str) -> str:
        text = _block_text(name)
        for needed in dict.fromkeys(re.findall(r"^ +DESIGN_(\w+)", text, re.MULTILINE)):
            if needed not in self._blocks:
                self._blocks[needed] = vg.StubModule(self.claim(needed), code="")
                text += "\n" + self._text(needed)
        return text.replace("DESIGN_", f"{self.design}_")


class Circuit:
    def __init__(self, library: Library, name: str, purpose: str, clock: str = "clk") -> None:
        self.library = library
        self.module = vg.Module(library.claim(name))
        self.inputs: dict[str, Bits] = {}
        self.outputs: dict[str, Bits] = {}
        self._signals: dict[str, Signal] = {}
        self.comment(purpose)
        self.clock = self.input(clock)

    def comment(self, text: str) -> None:
        self.verbatim(textwrap.fill(text, 116, initial_indent="// ", subsequent_indent="// "))

    def verbatim(self, code: str) -> None:
        self.module.EmbeddedCode(code)

    def _declare(self, kind: str, name: str, width: int) -> Bits:
        assert name not in self._signals, name
        signal = self._signals[name] = Signal(
            name, getattr(self.module, kind)(name, width if width > 1 else None), width
        )
        return Bits(tuple((signal, index) for index in range(width)))

    def input(self, name: str, width: int = 1) -> Bits:
        """Declared on first use."""
        if name not in self.inputs:
            self.inputs[name] = self._declare("Input", name, width)
        assert len(self.inputs[name]) == width, name
        return self.inputs[name]

    @property
    def clear(self) -> Bits:
        return self.input("clear")

    def output(self, name: str, width: int = 1, value: Bits | Node = None) -> Bits:
        self.outputs[name] = self._declare("Output", name, width)
        if value is not None:
            self.assign(self.outputs[name], value)
        return self.outputs[name]

    def wire(self, name: str, width: int = 1, value: Bits | Node = None) -> Bits:
        wire = self._declare("Wire", name, width)
        if value is not None:
            self.assign(wire, value)
        return wire

    def reg(self, name: str, width: int = 1) -> Bits:
        return self._declare("Reg", name, width)

    def assign(self, target: Bits, value: Bits | Node) -> None:
        self.module.Assign(vg.Subst(target.target, expression(value)))

    def clocked(self, *statements: Node) -> None:
        if statements:
            self.module.Always(vg.Posedge(self.clock.v))(*statements)

    def registered(self, **values: Bits) -> list[Bits]:
        """Each value a cycle later, under its keyword's name."""
        later = [self.reg(name, len(value)).as_signed(value.signed) for name, value in values.items()]
        self.clocked(*map(Bits.set, later, values.values()))
        return later

    def delayed(self, suffix: str, values: Mapping[str, Bits], cycles: int, clear: bool = False) -> dict[str, Bits]:
        """The values some cycles later. Flags that set something off need `clear`."""
        moving = {name: value for name, value in values.items() if value.value is None and cycles}
        later = {name: self.wire(f"{name}_{suffix}", len(v)).as_signed(v.signed) for name, v in moving.items()}
        if moving:
            self.block(
                "delay",
                f"delay_{next(iter(moving))}_{suffix}",
                {"WIDTH": sum(map(len, moving.values())), "CYCLES": cycles},
                {"clear": self.clear if clear else number(0, 1), "now": join(moving.values())},
                {"later": join(later.values())},
            )
        return {**values, **later}

    def block(
        self,
        block: str,
        name: str,
        parameters: Mapping[str, int],
        inputs: Mapping[str, Bits | Node],
        outputs: Mapping[str, Bits | int],
    ) -> dict[str, Bits]:
        """Instantiate a hand-written block. An output given as a width gets a wire of its own."""
        wires = {port: self.wire(f"{name}_{port}", to) if isinstance(to, int) else to for port, to in outputs.items()}
        clock = {"clk": self.clock} if re.search(r"\bclk\b", _block_text(block)) else {}
        self._instance(self.library.block(block), name, parameters, clock | dict(inputs), wires)
        return wires

    def instance(
        self, child: Circuit, name: str, inputs: Mapping[str, Bits], outputs: Mapping[str, Bits] | None = None
    ) -> dict[str, Bits]:
        """Instantiate a generated module, taking from `inputs` what it needs. Gives its outputs."""
        wires = {
            port: (outputs or {}).get(port) or self.wire(f"{name}_{port}", len(bits))
            for port, bits in child.outputs.items()
        }
        needed = {port: inputs[port] for port in child.inputs if port != "clk"}
        assert all(len(bits) == len(child.inputs[port]) for port, bits in needed.items())
        self._instance(child.module, name, {}, {"clk": self.clock, **needed}, wires)
        return wires

    def _instance(
        self,
        module: Node,
        name: str,
        parameters: Mapping[str, int],
        inputs: Mapping[str, Bits | Node],
        outputs: Mapping[str, Bits],
    ) -> None:
        ports = [(port, expression(value)) for port, value in inputs.items()]
        ports += [(port, bits.target) for port, bits in outputs.items()]
        self.module.Instance(module, name, list(parameters.items()), ports)

    def finished(self, sink: str = "unused") -> Circuit:
        """Gather the bits that are dropped on purpose, so that lint reports only those that are not."""
        self.clock.discard()
        dropped = Bits(
            tuple(
                (signal, index)
                for signal in self._signals.values()
                if signal.may_be_unused and signal.name not in self.outputs
                for index in range(signal.width)
                if index not in signal.read
            )
        )
        if dropped.bits:
            self.wire(sink, 1, vg.Uand(dropped.v))
        return self


def as_comment(text: str) -> str:
    """Users' text, with nothing that a Verilog tool could take for code or for a directive."""
    return re.sub(r"[^A-Za-z0-9 _.:;,+()/=-]", "?", text).replace("translate_", "translate ")[:100]
