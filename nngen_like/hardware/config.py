"""The `config` dictionary of generation, checked."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal

from pydantic import Field, StrictFloat, StrictInt

from nngen_like.core.bits import is_power_of_two
from nngen_like.core.errors import InputError
from nngen_like.core.records import Count, Flag, Natural, checked_fields, nearest

from .accelerator import Dram, Ports
from .intrinsic import Intrinsic, from_json, to_json
from .loadable import LoadableEngine, loadable_from_json
from .overrides import Override, parse_overrides

NO_EFFECT = frozenset({
    "req_fifo_addrwidth", "use_param_ram", "min_param_ram_len", "min_onchip_ram_capacity",
    "max_parallel_ops", "onchip_ram_style", "param_ram_style", "map_ram_style", "onchip_ram_priority",
    "fsm_as_module", "disable_stream_cache", "disable_control_cache", "dump_stream", "dump_stream_base",
})  # fmt: skip
"""NNgen's keys that tune parts which this engine does not have."""

MOST_PIXELS, MOST_TAPS = 16, 49

_ArraySide = Annotated[StrictInt, Field(ge=1, le=4096), "an integer from 1 to 4096"]


@dataclass(frozen=True)
class Config:
    ports: Ports = field(default_factory=Ports)
    header0: Natural = 0
    header1: Natural = 0
    header2: Natural = 0
    header3: Natural = 0
    default_global_addr_offset: Natural = 0
    default_datawidth: Annotated[StrictInt, Field(ge=1, le=64), "an integer from 1 to 64"] = 32
    offchipram_chunk_bytes: Count = 64
    measurable_main_fsm: Flag = True
    axi_coherent: Flag = False
    use_map_reg: Flag = False
    use_map_ram: Flag = False
    multipliers: Count | None = None
    dsp_packing: Flag = False
    wide_in_passes: Flag | None = None
    input_buffer: Count | None = None
    weight_buffer: Count | None = None
    stage_buffer: Count | None = None
    array_inputs: _ArraySide | None = None
    array_outputs: _ArraySide | None = None
    array_pixels: Annotated[StrictInt, Field(ge=1, le=MOST_PIXELS), f"an integer from 1 to {MOST_PIXELS}"] | None = None
    requantizers: _ArraySide | None = None
    vector_lanes: _ArraySide | None = None
    window_taps: Annotated[StrictInt, Field(ge=0, le=MOST_TAPS), f"an integer from 0 to {MOST_TAPS}"] | None = None
    spare_dsps: Flag = False
    memory_latency: Annotated[StrictInt, Field(ge=1, le=100_000), "an integer from 1 to 100000"] = 30
    memory_bandwidth: Annotated[StrictFloat, Field(ge=0.01, lt=1e6), "bytes a cycle, 0.01 or more"] | None = None
    memory_line: Annotated[StrictInt, Field(ge=1, le=4096), "bytes, a power of two up to 4096"] = 1
    scratchpad: Annotated[StrictInt, Field(ge=0, le=1 << 28), "bytes, from 0 to 268435456"] = 0
    ultra_ram: Flag = False
    packed_inputs: Flag = False
    packed_filters: Flag = False
    narrow_in_logic: Flag = False
    interface: Annotated[Literal["memory", "stream"], "one of 'memory', 'stream'"] = "memory"
    stream_batch: Annotated[StrictInt, Field(ge=1, le=64), "an integer from 1 to 64"] | None = None
    unroll: Flag = False
    schedule: Mapping[str, Override] = field(default_factory=dict)
    intrinsic: Intrinsic | None = None
    engine: LoadableEngine | None = None

    def options(self) -> dict[str, Any]:
        """As `parse_config` takes them."""
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "ports"}
        own["intrinsic"] = self.intrinsic and to_json(self.intrinsic)
        own["engine"] = self.engine and self.engine.to_json()
        return vars(self.ports) | own | {"schedule": {name: each.given() for name, each in self.schedule.items()}}

    @property
    def has_tight_weights(self) -> bool:
        """An engine has no gearbox, and an intrinsic's sums may be shorter than a group of such weights."""
        return self.packed_filters and not self.engine and not self.intrinsic

    @property
    def bus_bits(self) -> int:
        return self.ports.maxi_datawidth

    @property
    def has_streams(self) -> bool:
        return self.interface == "stream"

    @property
    def dram(self) -> Dram:
        return Dram(self.memory_latency, self.memory_bandwidth, self.memory_line)

    @property
    def map_entry_bits(self) -> int:
        """The width of a base address in the table of `use_map_ram`."""
        return 32 if self.ports.maxi_addrwidth <= 32 else 64


_PORT_KEYS = [f.name for f in fields(Ports)]
_KEYS = _PORT_KEYS + [f.name for f in fields(Config) if f.name != "ports"]
_FREE_ON_AN_ENGINE = (
    "schedule", "memory_latency", "memory_bandwidth", "memory_line", "packed_inputs", "offchipram_chunk_bytes",
    "default_datawidth",
)  # fmt: skip
_DEFAULTS = Config().options()
ON_CHIP: dict[str, Any] = {"interface": "stream", "memory_latency": 1} | {
    key: _DEFAULTS[key]
    for key in (
        *("maxi_ports", "memory_bandwidth", "memory_line", "scratchpad", "use_map_reg", "use_map_ram"),
        *("axi_coherent", "default_global_addr_offset"),
    )
}
_PLANNING_ARGUMENTS = "board", "target"


def check_keys(given: Mapping[str, Any], what: str = "config key", also_known: Sequence[str] = ()) -> None:
    """Refuse a name that is no config key. The hint may also be one of `also_known`."""
    for key in given:
        if key in _KEYS or key in NO_EFFECT:
            continue
        if key in _PLANNING_ARGUMENTS:
            raise InputError(f"{key!r} is no config key; use the config of ng.plan(outputs, {key}=...)")
        near = nearest(key, [*also_known, *_KEYS, *sorted(NO_EFFECT)])
        way_out = f"did you mean {near!r}?" if near else f"remove it; the keys are {', '.join(_KEYS)}"
        raise InputError(f"unknown {what} {key!r}; {way_out}")


def parse_config(options: Mapping[str, Any] | None, **more: Any) -> Config:
    if options is not None and not isinstance(options, Mapping):
        raise InputError(f"config must be a dict such as {{'maxi_datawidth': 64}}, not {options!r}")
    check_keys(given := {**(options or {}), **more})
    if engine := _engine(given.pop("engine", None)):
        given = _with_the_engines(given, engine)
    if given.get("unroll") or given.get("interface") == "stream":
        given = _on_chip(given)
    elif given.get("stream_batch"):
        raise InputError("config['stream_batch'] is for a stream design; add 'interface': 'stream'")
    schedule, intrinsic = parse_overrides(given.pop("schedule", None) or {}), given.pop("intrinsic", None)
    if not isinstance(intrinsic, Intrinsic | Mapping | None):
        raise InputError(f"config['intrinsic'] must be an ng.Intrinsic, not {intrinsic!r}")
    subject = "config[{!r}]".format
    ports = Ports(**checked_fields(Ports, {key: given.pop(key) for key in _PORT_KEYS if key in given}, subject))
    config = Config(
        ports,
        schedule=schedule,
        engine=engine,
        intrinsic=from_json(intrinsic) if isinstance(intrinsic, Mapping) else intrinsic,
        **checked_fields(Config, {key: given[key] for key in given if key not in NO_EFFECT}, subject),
    )
    for key in "offchipram_chunk_bytes", "default_global_addr_offset":
        if getattr(config, key) % (config.bus_bits // 8):
            raise InputError(f"config[{key!r}] must be a multiple of the bus's {config.bus_bits // 8} bytes")
    for key in "header0", "header1", "header2", "header3", "default_global_addr_offset":
        if getattr(config, key) >> ports.saxi_datawidth:
            raise InputError(f"config[{key!r}] does not fit a register of {ports.saxi_datawidth} bits")
    if config.use_map_ram and config.map_entry_bits > config.bus_bits:
        raise InputError("config['use_map_ram'] with addresses of over 32 bits needs a maxi_datawidth of 64 or more")
    for key in "requantizers", "vector_lanes", "memory_line":
        if not is_power_of_two(getattr(config, key) or 1):
            raise InputError(f"config[{key!r}] must be a power of two, not {getattr(config, key)}")
    return _shaped_by(config.intrinsic, config) if config.intrinsic else config


def _on_chip(given: Mapping[str, Any]) -> dict[str, Any]:
    """The bus of a stream design leads only to its own RAMs."""
    word = given.get("maxi_datawidth", Ports.maxi_datawidth)
    fixed = ON_CHIP | {"offchipram_chunk_bytes": word // 8 if isinstance(word, int) else 1}
    for key, value in fixed.items():
        if given.get(key, value) not in (value, _DEFAULTS[key]):
            raise InputError(
                f"config[{key!r}] cannot be {given[key]!r}: a stream design has no memory; leave the key out"
            )
    return {**given, **fixed}


def _engine(given: Any) -> LoadableEngine | None:
    if not isinstance(given, LoadableEngine | Mapping | None):
        raise InputError(f"config['engine'] must come from ng.load_engine or ng.make_engine, not be {given!r}")
    return loadable_from_json(given) if isinstance(given, Mapping) else given


def _with_the_engines(given: Mapping[str, Any], engine: LoadableEngine) -> dict[str, Any]:
    for key, value in given.items():
        if (
            key not in _FREE_ON_AN_ENGINE
            and key not in NO_EFFECT
            and value != engine.config.get(key, _DEFAULTS.get(key))
        ):
            raise InputError(
                f"config[{key!r}] cannot be {value!r}: the engine {engine.name} is built, with "
                f"{engine.config.get(key, _DEFAULTS.get(key))!r}; leave the key out"
            )
    return {key: value for key, value in engine.config.items() if key != "engine"} | dict(given)


def _shaped_by(intrinsic: Intrinsic, config: Config) -> Config:
    inputs, outputs = intrinsic.inputs, intrinsic.outputs
    conflicts = {
        "array_inputs": config.array_inputs not in (None, inputs),
        "array_outputs": config.array_outputs not in (None, outputs),
        "array_pixels": config.array_pixels not in (None, 1),
        "multipliers": (config.multipliers or inputs * outputs) < inputs * outputs,
        "requantizers": (config.requantizers or 1) > outputs,
        "dsp_packing": config.dsp_packing,
        "wide_in_passes": bool(config.wide_in_passes),
    }
    for key in filter(conflicts.get, conflicts):
        raise InputError(
            f"config[{key!r}] cannot be {getattr(config, key)}: the array is the intrinsic {intrinsic.module!r}, with "
            f"{inputs} inputs, {outputs} outputs and its own {inputs * outputs} multipliers; leave the key out"
        )
    return replace(config, array_inputs=inputs, array_outputs=outputs, array_pixels=1)
