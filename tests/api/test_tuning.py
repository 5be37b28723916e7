"""The Pareto front, its confirmation on executors, and the commands that use them."""

import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
from networks import residual_network
from onnx_models import build

import nngen_like as ng
from nngen_like.api.plan import make
from nngen_like.api.search.processes import FreshProcesses
from nngen_like.cli import main
from nngen_like.hardware.boards import load_board

SMALL = {"multipliers": 24, "simulator": "icarus"}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NNGEN_LIKE_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def network():
    return residual_network(size=4, channels=4)


class Counting(ThreadPoolExecutor):
    """One task at a time. Those after the first `working` fail."""

    def __init__(self, working=100):
        super().__init__(1)
        self.working, self.count = working, 0

    def submit(self, function, *args):
        self.count += 1
        return super().submit(function, *args) if self.count <= self.working else super().submit(self.fail)

    def fail(self):
        raise ng.SimulationError("the worker was lost")


def test_the_front_trades_cycles_for_area():
    board, outputs = load_board("arty-a7-35t"), residual_network(size=8)
    front = ng.tune(outputs, board=board, multipliers=48)
    assert len(front) >= 3 and front[0].plan.cycles <= ng.plan(outputs, board=board, multipliers=48).cycles
    for faster, smaller in itertools.pairwise(front):
        assert faster.plan.cycles < smaller.plan.cycles and faster.area > smaller.area
    for each in front:
        assert not board.excess(each.plan.resources)
        assert each.area == max(used / board.resources[name] for name, used in each.plan.resources.items())
        assert f"{each.plan.cycles:,}" in str(front)


def test_an_interrupted_search_resumes(monkeypatch):
    made, exact = [], make._make

    def interrupted_once(*args):
        made.append(args[2])
        if len(made) == 3:
            raise KeyboardInterrupt
        return exact(*args)

    whole = ng.tune(network(), cache=False, **SMALL)
    monkeypatch.setattr(make, "_make", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        ng.tune(network(), **SMALL)
    assert ng.tune(network(), **SMALL) == whole
    assert [made.count(config) for config in made[:3]] == [1, 1, 2]


def test_finished_confirmations_outlive_a_failure():
    with Counting(working=1) as failing, pytest.raises(ng.SimulationError, match="lost"):
        ng.tune(network(), simulate=2, executor=failing, **SMALL)
    with Counting() as executor:
        front = ng.tune(network(), simulate=2, executor=executor, **SMALL)
    assert executor.count == 1
    assert [each.simulated_cycles for each in front[:2]] == [pytest.approx(c.plan.cycles, rel=0.1) for c in front[:2]]
    assert all(each.simulated_cycles is None for each in front[2:])


def test_local_processes_need_no_main_guard():
    Path("script.py").write_text(
        "import nngen_like as ng\n"
        "print('started')\n"
        "x = ng.placeholder(ng.int8, (2, 8))\n"
        "(best, *_) = ng.tune(ng.add(x, x), simulate=1, simulator='icarus')\n"
        "print(abs(best.simulated_cycles / best.plan.cycles - 1) < 0.2)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.split() == ["started", "True"], done.stderr


def test_a_workers_error_and_its_death_reach_the_caller():
    with FreshProcesses(2) as executor:
        refused, dead = executor.submit(load_board, "absent"), executor.submit(sys.exit, 3)
    assert isinstance(refused.exception(), ng.InputError)
    assert "ended with the code 3" in str(dead.exception())


@pytest.mark.long
def test_synthesis_confirms_the_estimate():
    (best, *_) = ng.tune(network(), synthesize=1, **SMALL)
    assert best.synthesized["DSP48"] == best.plan.resources["DSP48"]
    assert best.synthesized["LUT"] == pytest.approx(best.plan.resources["LUT"], rel=0.25)


@pytest.mark.parametrize("options", [{"simulate": -1}, {"synthesize": "all"}, {"simulator": "x"}, {"executor": 4}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(ng.InputError, match=next(iter(options))):
        ng.tune(network(), **options)


def command(line, model="residual block"):
    onnx.save(build(model)[1], "model.onnx")
    return main(line.split())


@pytest.mark.long
def test_the_command_confirms_on_a_dask_cluster(capsys):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster:
        flags = f"--multipliers 8 --simulate 1 --simulator icarus --dask {cluster.scheduler_address}"
        assert command(f"tune model.onnx {flags}") == 0
        assert cluster.scheduler.n_tasks == 1
    assert capsys.readouterr().out.count("measured") == 1


@pytest.mark.long
def test_a_design_from_the_front_can_be_built(capsys):
    assert command("tune model.onnx --board arty-a7-35t --multipliers 16 -o front") == 0
    assert command("build model.onnx --allow-inaccurate --plan front/design-2.json --board arty-a7-35t -o out") == 0
    picked = ng.load_plan("front/design-2.json")
    assert Path("out/model_accel.v").read_text() == picked.to_verilog("model_accel")
    capsys.readouterr()
    for line, model, message in [
        ("tune model.onnx -o front", "residual block", "already holds plans"),
        ("tune model.onnx --dask 127.0.0.1:1", "residual block", "add --simulate"),
        ("build model.onnx --plan front/design-2.json --bus-bits 32 -o out", "residual block", "fixes the whole"),
        (
            "build model.onnx --plan front/design-2.json --board ulx3s-85f --allow-inaccurate -o out",
            "residual block",
            "ulx3s-85f",
        ),
        ("build model.onnx --plan front/design-2.json --allow-inaccurate -o out", "channel shuffle", "another network"),
    ]:
        assert command(line, model) == 2
        assert message in capsys.readouterr().err


def test_build_for_a_board(capsys):
    assert command("build model.onnx --allow-inaccurate --board arty-a7-35t --multipliers 20 -o out") == 0
    assert "leaves 20% of LUT" in (printed := capsys.readouterr().out) and "of 20,800" in printed
    assert 10 < json.loads(Path("out/manifest.json").read_text())["multipliers"] <= 20
