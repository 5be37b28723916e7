"""Generate FPGA neural-network accelerators in Verilog, and prove them bit-exact in simulation."""

from importlib.metadata import version as _version
from types import ModuleType as _Module

from nngen_like.hardware.intrinsic import Intrinsic

from . import area, sim, verify
from .api.engines import export_program, load_engine, make_engine, save_engine
from .api.generate import export_ndarray, to_ipxact, to_verilog, to_veriloggen
from .api.onnx_interface import from_onnx
from .api.plan import Plan, load_plan
from .api.register_names import *  # noqa: F403
from .api.search import check_support, plan, tune
from .api.simulation import simulate
from .core.dtypes import (
    dtype_fixed,
    dtype_int,
    fixed8_4,
    fixed16_8,
    fixed32_16,
    int2,
    int4,
    int8,
    int16,
    int32,
    int64,
    uint1,
    uint2,
    uint4,
    uint8,
    uint16,
    uint32,
    uint64,
)
from .core.errors import InputError, SimulationError
from .operators import *  # noqa: F403
from .operators.kernels import kernel
from .quantize.in_place import quantize  # after the package of that name is imported, so the function wins

__version__ = _version("nngen-like")
__all__ = [
    "area",
    "sim",
    "verify",
    *(name for name, x in vars().copy().items() if name[0] != "_" and not isinstance(x, _Module)),
]
