"""Whatever is wrong with the compile cache, a kernel gives its answer."""

import errno
import importlib.util
import sys
from pathlib import Path

import numba
import pytest

from culmen.kernels import jit

SOURCE = "from culmen.kernels.jit import kernel\n\n@kernel\ndef scale(x):\n    return {} * x\n"


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the kernel as a new process would find it, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "own.py").write_text(SOURCE.format(2))

    def load():
        spec = importlib.util.spec_from_file_location("own_kernel", tmp_path / "own.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "own_kernel", module)
        spec.loader.exec_module(module)
        return module.scale

    return load


def files(folder):
    return sorted(path for path in (folder / "cache").rglob("*") if path.is_file())


def answer_and_hits(scale, x=3):
    return scale(x), sum(scale.stats.cache_hits.values())


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: bytes(len(data)), flipped]
)
def test_a_damaged_file_is_compiled_again_and_mended(fresh, tmp_path, damage):
    assert answer_and_hits(fresh()) == (6, 0)
    (path,) = files(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    assert answer_and_hits(fresh()) == (6, 0)
    assert answer_and_hits(fresh()) == (6, 1)


def test_one_file_cannot_pass_for_another(fresh, tmp_path):
    assert (fresh()(3), fresh()(0.25)) == (6, 0.5)
    first, second = files(tmp_path)
    first.write_bytes(second.read_bytes())
    assert (fresh()(3), fresh()(0.25)) == (6, 0.5)


def test_a_folder_in_the_place_of_a_file(fresh, tmp_path):
    fresh()(3)
    (path,) = files(tmp_path)
    path.unlink()
    path.mkdir()
    assert answer_and_hits(fresh()) == (6, 0)


def test_no_room_leaves_neither_a_scrap_nor_old_code(fresh, tmp_path, monkeypatch):
    def full(path, data):
        raise OSError(errno.ENOSPC, "No space left on device")

    fresh()(3)
    before = files(tmp_path)
    (tmp_path / "own.py").write_text(SOURCE.format(10))
    monkeypatch.setattr(Path, "write_bytes", full)
    assert answer_and_hits(fresh()) == (30, 0)
    assert answer_and_hits(fresh()) == (30, 0)
    assert files(tmp_path) == before


def test_each_width_has_its_own_name(fresh, tmp_path, monkeypatch):
    for width in (8, 16):
        monkeypatch.setattr(jit, "WIDTH", width)
        assert answer_and_hits(fresh()) == (6, 0)
    assert len(files(tmp_path)) == 2
