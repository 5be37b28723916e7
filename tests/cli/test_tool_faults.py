"""Kills, interrupts, odd paths and neighbours: the command loses nothing and leaves nothing running."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import Net

from nngen_like.cli import main
from nngen_like.runtime import open_bundle

COMMAND = sys.executable, "-m", "nngen_like"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / "café réseau"
    folder.mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("NNGEN_LIKE_CACHE", str(folder / "mémoire cache"))
    net = Net()
    onnx.save(net.model(net.conv(net.input(1, 3, 6, 6), 3, 4)), "mon modèle.onnx")
    np.save("données.npy", net.samples(2)["x"])
    assert main(building("--multipliers", "4")) == 0
    return folder


def building(*options, into="le bundle"):
    return ["build", "mon modèle.onnx", "--calibrate", "données.npy", "-o", into, *options]


def running(backend, bundle="le bundle"):
    return ["run", bundle, "--input", "données.npy", "--backend", backend]


@pytest.mark.parametrize(("moment", "multipliers"), [("os.fsync", 4), ("os.link", 4), ("os.unlink", 8)])
def test_a_killed_build_leaves_a_whole_bundle(folder, moment, multipliers):
    """While the new files are written, while the user's are carried over, and while the old ones are removed."""
    script = (
        "import os, sys; from nngen_like import cli; from nngen_like.api.build import write\n"
        "def arm(*arguments, real=write.replace_files):\n"
        f"    {moment} = lambda *_, **__: os.kill(os.getpid(), 9); real(*arguments)\n"
        "write.replace_files = arm; cli.main(sys.argv[1:])"
    )
    Path("le bundle/notes.txt").write_text("mine")
    assert subprocess.run([sys.executable, "-c", script, *building("--multipliers", "8")]).returncode == -9
    assert open_bundle(Path("le bundle")).accelerator.multipliers == multipliers
    assert Path("le bundle/notes.txt").read_text() == "mine"
    assert main(running("model")) == 0


def test_a_file_system_with_no_exchange_still_replaces_a_bundle(folder, monkeypatch):
    monkeypatch.setattr("nngen_like.core.folder_swap._exchanged", lambda *_: False)
    assert main(building("--multipliers", "8")) == 0
    assert open_bundle(Path("le bundle")).accelerator.multipliers == 8
    assert not list(folder.glob(".le*"))


@pytest.mark.long
def test_parallel_builds_and_runs_share_a_cache(folder):
    for words in building, running:
        calls = [building(into=name) if words is building else running("icarus", name) for name in ("a", "b")]
        processes = [subprocess.Popen([*COMMAND, *call], stdout=subprocess.DEVNULL) for call in calls]
        assert [process.wait() for process in processes] == [0, 0]
    assert len(list((folder / "mémoire cache").glob("icarus-*"))) == 1


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def wait_until(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="it looks for processes in /proc")
@pytest.mark.parametrize(
    ("program", "body", "sent"),
    [
        ("vvp", "echo $$ > '{}'; exec sleep 600", signal.SIGINT),
        ("iverilog", "sleep 600 & echo $! > '{}'; wait", signal.SIGTERM),
    ],
    ids=["a simulator", "a compiler's child"],
)
def test_an_interrupt_ends_the_children(folder, program, body, sent):
    """The signal goes to the command alone, as from an editor's stop button. The stand-in would run for minutes."""
    note, stand_in = folder / "pid", folder / "bin" / program
    stand_in.parent.mkdir()
    stand_in.write_text(f"#!/bin/sh\n{body.format(note)}\n", "utf-8")
    stand_in.chmod(0o755)
    environment = os.environ | {"PATH": f"{stand_in.parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(
        [*COMMAND, *running("icarus")],
        env=environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job inherits it as ignored
    ) as command:
        wait_until(lambda: note.exists() and note.read_text().strip())
        command.send_signal(sent)
        assert b"Traceback" not in command.communicate(timeout=60)[1] and command.returncode == 130
    wait_until(lambda: not is_alive(int(note.read_text())))
