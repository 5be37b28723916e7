"""Engine -> Veriloggen module and Verilog text."""

from .hdl.text import verilog_text
from .top import top_module
from .unrolled import unrolled_module
