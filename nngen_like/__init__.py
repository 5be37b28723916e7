"""Generate FPGA neural-network accelerators in Verilog, and prove them bit-exact in simulation."""

from . import verify
from .dtypes import (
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
from .errors import InputError, SimulationError
from .generate import export_ndarray, to_ipxact, to_verilog, to_veriloggen
from .intrinsic import Intrinsic
from .kernels import kernel
from .onnx_interface import from_onnx
from .operators import *  # noqa: F403
from .planning import Plan, check_support, load_plan, plan
from .quantization import quantize  # after the package of that name is imported, so the function wins
from .register_names import *  # noqa: F403
from .simulation import simulate
from .tuning import tune
