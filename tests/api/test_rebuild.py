"""A rebuild replaces what a build wrote, and keeps all else in the folder."""

import errno
import os
import shutil
import stat
from pathlib import Path

import pytest
from bundles import compiled
from onnx_models import Net

from nngen_like import InputError
from nngen_like.api.build import write_bundle
from nngen_like.core import folder_swap
from nngen_like.onnx_import import import_model
from nngen_like.runtime import open_bundle

MINE = "pins.xdc", "m.onnx", ".git/HEAD", "ip/notes.txt", "ip/one_v1_0/hdl/wrapper.v", "photos/a/0.png"


@pytest.fixture(scope="module")
def build():
    net = Net()
    model, sample = net.model(net.conv(net.input(1, 3, 4, 4), 3, 4)), net.samples(1)
    bundles = {top: compiled(import_model(model), net.samples(4), top, {}) for top in ("one", "two")}
    return lambda folder, top, **options: write_bundle(folder, bundles[top], sample, **options)


@pytest.fixture
def folder(tmp_path, build):
    build(tmp_path / "b", "one")
    return tmp_path / "b"


def snapshot(folder):
    """Each entry's type and permissions, and its content or its link's target."""
    return {
        path.relative_to(folder).as_posix(): (
            path.lstat().st_mode,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in folder.rglob("*")
    }


def put(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)


def failing(number):
    def fail(*arguments, **options):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("lacks", [None, "hard links", "exchange"])
def test_the_users_files_stay_and_stale_ones_go(folder, build, tmp_path, monkeypatch, lacks):
    mine = tmp_path / "mine"
    for each in folder, mine:
        put(each, *MINE)
        (each / "empty").mkdir()
        (each / "link").symlink_to("photos")
        (each / "dangling").symlink_to("/nowhere")
        (each / "pins.xdc").chmod(0o400)
        (each / "photos/a").chmod(0o500)
    folder.chmod(0o750)
    build(tmp_path / "clean", "two")
    if lacks == "hard links":
        monkeypatch.setattr("os.link", failing(errno.EPERM))
    elif lacks == "exchange":
        monkeypatch.setattr(folder_swap, "_exchanged", lambda *_: False)
    build(folder, "two")
    assert snapshot(folder) == snapshot(tmp_path / "clean") | snapshot(mine)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o750
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "clean", "mine"]


def test_a_bundle_of_version_0_1_is_replaced(tmp_path, build):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures/bundle_format_1.zip", tmp_path)
    put(tmp_path / "bundle", *MINE)
    put(tmp_path / "mine", *MINE)
    for name in "bundle", "clean":
        build(tmp_path / name, "two")
    assert snapshot(tmp_path / "bundle") == snapshot(tmp_path / "clean") | snapshot(tmp_path / "mine")


@pytest.mark.parametrize("name", ["two.v", "two_driver.c/main.c", "ip/two_v1_0", "ip/two_v1_0/component.xml"])
def test_a_name_that_the_user_has_taken_is_refused(folder, build, name):
    put(folder, name)
    before = snapshot(folder.parent)
    with pytest.raises(InputError, match="no build wrote"):
        build(folder, "two")
    assert snapshot(folder.parent) == before


@pytest.mark.parametrize("name", ["ip", "vivado.tcl"])
def test_nothing_is_written_through_a_link(folder, build, name):
    (folder / name).symlink_to((folder / name).rename(folder.parent / "moved"))
    before = snapshot(folder.parent)
    with pytest.raises(InputError, match="no build wrote"):
        build(folder, "one")
    assert snapshot(folder.parent) == before


def test_edits_to_generated_files_are_kept(folder, build):
    put(folder, "vivado.tcl", "vivado.tcl.edited", "one_driver.c")
    with pytest.warns(UserWarning, match=r"now vivado\.tcl\.edited2"):
        build(folder, "two")
    kept = [(folder / name).read_text() for name in ("vivado.tcl.edited", "vivado.tcl.edited2", "one_driver.c")]
    assert kept == ["vivado.tcl.edited", "vivado.tcl", "one_driver.c"]
    assert "set core(name) {two}" in (folder / "vivado.tcl").read_text()


def test_what_the_build_reads_is_not_lost(folder, build):
    sources = [folder / "original.onnx", folder / "one.v"]
    before = [path.read_bytes() for path in sources]
    with pytest.raises(InputError, match=r"reads .*vivado\.tcl, and would replace it"):
        build(folder, "two", sources=[folder / "vivado.tcl"])
    build(folder, "two", sources=[*sources, None])
    assert [path.read_bytes() for path in sources] == before
    assert open_bundle(folder).accelerator.top == "two"


def test_a_file_that_is_saved_during_the_build_is_kept(folder, build, monkeypatch):
    def late(*arguments, real=folder_swap._swap):
        (folder / "pins.xdc").unlink()
        (folder / "pins.xdc").write_text("newer")
        put(folder, "logs/late.txt")
        return real(*arguments)

    put(folder, "pins.xdc")
    monkeypatch.setattr(folder_swap, "_swap", late)
    build(folder, "two")
    assert [(folder / name).read_text() for name in ("pins.xdc", "logs/late.txt")] == ["newer", "logs/late.txt"]


@pytest.mark.parametrize(
    ("call", "number", "message"), [("os.fsync", errno.ENOSPC, "No space"), ("os.link", errno.EXDEV, "mounted inside")]
)
def test_a_failure_changes_nothing(folder, build, monkeypatch, call, number, message):
    put(folder, *MINE)
    before = snapshot(folder.parent)
    monkeypatch.setattr(call, failing(number))
    with pytest.raises(InputError, match=message):
        build(folder, "two")
    assert snapshot(folder.parent) == before
