"""Veriloggen's text, laid out as a person would write it."""

from __future__ import annotations

import functools
import re
from typing import Any

import veriloggen as vg
from pyverilog.ast_code_generator.codegen import ASTCodeGenerator
from pyverilog.vparser.ast import Description, Source
from veriloggen.verilog.to_verilog import VerilogModuleVisitor

_BEGIN, _END = "// Your block, as you wrote it but for the modules' names.\n", "// The end of your block.\n"


def as_written(code: str) -> str:
    """A user's Verilog, marked so that its layout is left alone."""
    return f"\n{_BEGIN}{code}{_END}\n"


def verilog_text(module: vg.Module) -> str:
    before, begin, rest = _printed(module).partition(_BEGIN)
    users, end, after = rest.rpartition(_END)
    return f"{_laid_out(before)}{begin}{users}{end}{_laid_out(after)}".strip() + "\n"


def _printed(top: vg.Module) -> str:
    """What `top.to_verilog()` gives, in half its time."""
    modules, visitor = top.get_modules().values(), VerilogModuleVisitor()
    trees = [visitor.visit(each) for each in modules if not isinstance(each, vg.StubModule)]
    printer = ASTCodeGenerator()
    printer.get_template = _template
    blocks = [each.get_code() for each in modules if isinstance(each, vg.StubModule)]
    return "".join([printer.visit(Source(None, Description(trees))), *blocks])


@functools.cache
def _template(name: str) -> Any:
    template = ASTCodeGenerator().get_template(name)
    template.globals = dict(template.globals)  # Jinja copies these for every node, and its own mapping is slow
    return template


def _laid_out(text: str) -> str:
    text = re.sub(r" +$", "", text, flags=re.MULTILINE)
    text = re.sub(r"\[(\d+)-1:0\]", lambda match: f"[{int(match[1]) - 1}:0]", text)
    text = re.sub(
        r"^( *)(\w+)\n *#\(\n(.*?)\n *\)\n *(\w+)\n *\(", _instance_head, text, flags=re.MULTILINE | re.DOTALL
    )
    for pattern, replacement in _JOINED_LINES:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


_JOINED_LINES = (
    (r"^( *\w+)\n *(\w+)\n *\($", r"\1 \2 ("),
    (r"^(module \w+)\n\($", r"\1 ("),
    (r"^( *wire (?:\[\d+:0\] )?(\w+));\n *assign \2 =", r"\1 ="),
    (r"^( *)if\((.*)\) begin\n *(\S.*;)\n *end$", r"\1if (\2) \3"),
    (r"^( *(?:\d+'d\d+|default):) begin\n *(\S.*;)\n *end$", r"\1 \2"),
    (r"^( *\(\* use_dsp .*\*\))\n+ *", r"\1 "),
    (r"\bif\(", "if ("),
    (r"\n\n\n+", "\n\n"),
)


def _instance_head(match: re.Match[str]) -> str:
    return f"{match[1]}{match[2]} #({' '.join(match[3].split())}) {match[4]} ("
