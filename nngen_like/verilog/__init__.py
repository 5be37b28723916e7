"""Plan -> Veriloggen module and Verilog text."""

from .top import top_module, verilog_text

__all__ = ["top_module", "verilog_text"]
