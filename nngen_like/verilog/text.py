"""Veriloggen's text, laid out as a person would write it."""

from __future__ import annotations

import re

import veriloggen as vg


def verilog_text(module: vg.Module) -> str:
    text = re.sub(r" +$", "", module.to_verilog(), flags=re.MULTILINE)
    text = re.sub(r"\[(\d+)-1:0\]", lambda match: f"[{int(match[1]) - 1}:0]", text)
    text = re.sub(
        r"^( *)(\w+)\n *#\(\n(.*?)\n *\)\n *(\w+)\n *\(", _instance_head, text, flags=re.MULTILINE | re.DOTALL
    )
    for pattern, replacement in _JOINED_LINES:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text.strip() + "\n"


_JOINED_LINES = (
    (r"^( *\w+)\n *(\w+)\n *\($", r"\1 \2 ("),
    (r"^(module \w+)\n\($", r"\1 ("),
    (r"^( *wire (?:\[\d+:0\] )?(\w+));\n *assign \2 =", r"\1 ="),
    (r"^( *)if\((.*)\) begin\n *(\S.*;)\n *end$", r"\1if (\2) \3"),
    (r"^( *(?:\d+'d\d+|default):) begin\n *(\S.*;)\n *end$", r"\1 \2"),
    (r"\bif\(", "if ("),
    (r"\n\n\n+", "\n\n"),
)


def _instance_head(match: re.Match[str]) -> str:
    return f"{match[1]}{match[2]} #({' '.join(match[3].split())}) {match[4]} ("
