"""The bundle's Tcl script, against stand-ins for Vivado. They know the core's IP-XACT, but not Xilinx's own cores."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from bundles import compiled
from onnx_models import build

from nngen_like.api.build import write_bundle
from nngen_like.core.boundary import first_sample
from nngen_like.hardware.boards import board_names
from nngen_like.onnx_import import import_model

STAND_INS = Path(__file__).with_name("vivado_stand_ins.tcl")
BOARD_FILES = "tul.com.tw:pynq-z2:part0:1.0 avnet.com:ultra96v2:part0:1.2 xilinx.com:kv260_som:part0:1.4"
PORTS = {
    "usual": {},
    "renamed": {"clock_name": "aclk", "reset_name": "rst", "reset_polarity": "high", "interrupt_name": "done"},
    "four": {"maxi_ports": 4},
    "polled": {"interrupt_enable": False},
    "narrow": {"maxi_addrwidth": 24},
}


@pytest.fixture(scope="module")
def bundle_with(tmp_path_factory):
    @functools.cache
    def bundle_with(ports):
        net, original = build("residual block")
        samples, folder = net.samples(2), tmp_path_factory.mktemp("vivado") / "my [exit 3] $modèle {"
        bundle = compiled(import_model(original), samples, "net", {"multipliers": 4} | PORTS[ports])
        write_bundle(folder, bundle, first_sample(samples, bundle.input_ports))
        return folder

    return bundle_with


def run_script(bundle, folder, *arguments, **found):
    environment = os.environ | {"LC_ALL": "C.UTF-8", "BOARD_FILES": BOARD_FILES, "PROGRESS": "100%", "SLACK": "0.4"}
    command = ["tclsh", STAND_INS, bundle / "vivado.tcl", *arguments]
    return subprocess.run(command, cwd=folder, env=environment | found, capture_output=True, encoding="utf-8")


def calls(done, command):
    assert done.returncode == 0, done.stderr
    return [words for name, *words in (line.split("\t") for line in done.stdout.splitlines()) if name == command]


def names(component, path):
    return {node.findtext("{*}name") for node in component.iterfind(".//{*}" + path)}


@pytest.mark.parametrize(
    ("board", "ports"),
    [
        ("pynq-z2", "usual"),
        ("ultra96", "usual"),
        ("kv260", "renamed"),
        ("pynq-z2", "polled"),
        ("ultra96", "four"),
        ("pynq-z2", "four"),
    ],
)
def test_the_script_connects_all_that_the_ipxact_describes(bundle_with, tmp_path, board, ports):
    assert board in board_names()
    bundle, folder = bundle_with(ports), tmp_path / "a [b] $c"
    folder.mkdir()
    done = run_script(bundle, folder, board, "142.5")
    component = ElementTree.parse(bundle / "ip/net_v1_0/component.xml").getroot()
    cells = {name: ip for *_, ip, name in calls(done, "create_bd_cell")}
    assert cells["accelerator"] == "user.org:user:net:1.0"

    wires, buses = calls(done, "connect_bd_net"), calls(done, "connect_bd_intf_net")
    assert {pin.split("/")[0] for pair in wires + buses for pin in pair} == cells.keys()
    source_of = {sink: source for source, sink in wires + buses}
    assert len(source_of) == len(wires + buses), "a pin has two drivers"

    def core_pins(pairs):
        return {pin.removeprefix("accelerator/") for pair in pairs for pin in pair if pin.startswith("accelerator/")}

    assert core_pins(wires) == {name for name in names(component, "port") if name[:4] not in ("maxi", "saxi")}
    assert core_pins(wires + buses) == names(component, "busInterface")
    clock, reset = (source_of[f"accelerator/{name}"] for name in (("CLK", "RESETN"), ("aclk", "rst"))[board == "kv260"])
    assert {source for sink, source in source_of.items() if sink.lower().endswith("clk")} == {clock}
    assert reset == ("resets/peripheral_reset" if ports == "renamed" else "resets/peripheral_aresetn")
    assert ("interrupts" in cells) == (ports != "polled")

    mapped = {segment: space for _, space, *_, segment in calls(done, "assign_bd_address")}
    (registers,), (block,), spaces = (names(component, tag) for tag in ("memoryMap", "addressBlock", "addressSpace"))
    assert mapped[f"accelerator/{registers}/{block}"] == "ps/Data"
    assert [owner for segment, owner in mapped.items() if "DDR" in segment] == [
        f"accelerator/{each}" for each in sorted(spaces)
    ]
    assert len(spaces) == len({sink for _, sink in buses if "S_AXI_HP" in sink}) == PORTS[ports].get("maxi_ports", 1)
    assert [value for _, key, value in calls(done, "set_property") if key.endswith("FREQMHZ")] == ["142.5"]
    settings = [(key, value) for _, key, value in calls(done, "set_property") if "CLOCK" in key or "FREQ" in key]
    assert (settings[0] == ("CONFIG.PSU__OVERRIDE__BASIC_CLOCK", "0")) == (board != "pynq-z2")
    assert "The clock has 99.9 MHz" in done.stdout
    assert all(("-offset" in words) == ("-range" in words) for words in calls(done, "assign_bd_address"))
    assert {path.name for path in (folder / f"net_{board}").iterdir()} == {"project", "net.bit", "net.hwh"}


def test_the_core_holds_the_bundles_verilog_and_the_script_says_that_it_is_untried(bundle_with):
    bundle = bundle_with("usual")
    core = bundle / "ip/net_v1_0"
    assert all((core / name).is_file() for name in names(ElementTree.parse(core / "component.xml").getroot(), "file"))
    assert (core / "hdl/net.v").read_bytes() == (bundle / "net.v").read_bytes()
    assert "UNTRIED" in (bundle / "vivado.tcl").read_text()


@pytest.mark.parametrize(
    ("ports", "arguments", "found", "message"),
    [
        ("usual", [], {}, "pynq-z2|ultra96|kv260"),
        ("usual", ["[exit 0] {"], {}, "not '[exit 0] {'"),
        ("usual", ["kv260", "100MHz"], {}, "number of MHz"),
        ("usual", ["kv260"], {"BOARD_FILES": "tul.com.tw:pynq-z2:part0:1.0"}, "no board files for kv260"),
        ("usual", ["kv260"], {"PROGRESS": "40%"}, "did not finish"),
        ("usual", ["kv260"], {"SLACK": "-0.2"}, "misses 99.9 MHz"),
        ("narrow", ["kv260"], {}, "maxi_addrwidth 32"),
    ],
)
def test_a_failure_names_its_cause_and_gives_no_bitstream(bundle_with, tmp_path, ports, arguments, found, message):
    done = run_script(bundle_with(ports), tmp_path, *arguments, **found)
    assert done.returncode == 1
    assert message in done.stderr.splitlines()[0]
    assert not list(tmp_path.glob("*/*.bit"))


def test_the_kv260_has_another_name_in_older_vivados(bundle_with, tmp_path):
    done = run_script(bundle_with("usual"), tmp_path, "kv260", BOARD_FILES="xilinx.com:kv260:part0:1.1")
    assert ["project", "board_part", "xilinx.com:kv260:part0:1.1"] in calls(done, "set_property")


def test_the_ipxact_gives_the_masters_limits_and_products_ask_for_dsps(bundle_with):
    text = (bundle_with("usual") / "ip/net_v1_0/component.xml").read_text()
    found = dict(re.findall(r">(NUM_\w+_OUTSTANDING|MAX_BURST_LENGTH)</spirit:name>\s*<[^>]*>(\d+)<", text))
    assert found == {"NUM_READ_OUTSTANDING": "16", "NUM_WRITE_OUTSTANDING": "16", "MAX_BURST_LENGTH": "256"}
    verilog = (bundle_with("usual") / "net.v").read_text()
    products = re.findall(r"(\w+) <?= \$signed\(.*\) \* ", verilog)
    assert products and {*products} == {*re.findall(r'\(\* use_dsp = "yes" \*\)\s+\w+ \S+ (\w+)', verilog)}


def test_a_script_without_its_core_says_so(bundle_with, tmp_path):
    shutil.copy(bundle_with("usual") / "vivado.tcl", tmp_path)
    assert "beside the bundle's ip folder" in run_script(tmp_path, tmp_path, "kv260").stderr.splitlines()[0]
