"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_IN_USE = "If it is open in another program, such as Excel, close it"


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` only if the block succeeds.

    An error names `path`, since the user never chose the draft's name and will not find it.
    """
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device must be written to, never replaced.
        yield Path(path)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{secrets.token_hex(6)}.part")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    try:
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
        _rename(draft, target)
    except OSError as error:
        if str(error.filename) != str(draft):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):  # Or this would hide the error that matters.
            draft.unlink()


def _rename(draft: Path, target: Path) -> None:
    try:
        os.replace(draft, target)
    except OSError as error:
        # Windows refuses to replace a file that a program has open.
        advice = f". {_IN_USE}" if isinstance(error, PermissionError) else ""
        raise OSError(error.errno, f"{error.strerror or error}{advice}", str(draft)) from None
