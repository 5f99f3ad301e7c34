import warnings

import pytest

import culmen
from culmen.files import source


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file. The notes that it gave are in `read.notes`."""

    def run(content, name="birds.csv", **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            frame = culmen.read(path, **options)
        run.notes = " ".join(str(warning.message) for warning in caught)
        return frame

    return run


@pytest.fixture
def blocks(monkeypatch):
    """Make every table large, and cut it into blocks of so many bytes."""

    def cut(size, small=0):
        monkeypatch.setattr(source, "BLOCK_BYTES", size)
        monkeypatch.setattr(source, "SMALL_BYTES", small)

    return cut
