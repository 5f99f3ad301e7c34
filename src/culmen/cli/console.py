"""Results on standard output; notes, progress and errors on standard error."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any, Protocol

import typer

from culmen.errors import DataError, DataWarning
from culmen.text.render import Printable

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_said: set[str] = set()


class Listener(Protocol):
    """What hears a command in the terminal's place, as the app does."""

    def present(self, result: Printable) -> None: ...
    def stage(self, words: str) -> None: ...
    def move(self, share: float) -> None: ...


listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def plain(text: str) -> str:
    """With control characters spelt out, so that no cell can command the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def show(text: str) -> None:
    print(plain(text), flush=True)


def present(result: Printable) -> None:
    if (heard := listener.get()) is None:
        show(result.text())
    else:
        heard.present(result)


def offer(result: Printable) -> None:
    """What went to a file. A page shows it too, and a terminal does not."""
    if (heard := listener.get()) is not None:
        heard.present(result)


def stage(words: str) -> None:
    """What a command has come to. A terminal is not told."""
    if (heard := listener.get()) is not None:
        heard.stage(words)


def emit(data: bytes) -> None:
    """Write UTF-8 exactly as it is, unless a terminal would get it."""
    rest = memoryview(plain(data.decode()).encode() if sys.stdout.isatty() else data)
    # An unbuffered stream may take only a part, and raises only when it can take none.
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]
    sys.stdout.buffer.flush()


def show_json(result: dict[str, Any]) -> None:
    import json

    import msgspec

    # msgspec writes NaN as null, and json then escapes whatever is not plain ASCII.
    print(json.dumps(json.loads(msgspec.json.encode(result)), indent=1), flush=True)


def tell(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def note(notes: Iterable[str]) -> None:
    """Say each thing once in a command."""
    for text in notes:
        if text not in _said:
            _said.add(text)
            tell(f"Note: {text}")


@contextmanager
def progress(wanted: bool) -> Iterator[Callable[[float], None]]:
    """A function that moves a bar to a share of the input. Only a terminal shows the bar."""
    if not wanted or not sys.stderr.isatty():
        yield heard.move if wanted and (heard := listener.get()) else lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, passes = bar.add_task("Reading", total=1.0), [0.0]

        def move(share: float) -> None:
            if share < passes[-1]:
                passes.append(0.0)
                bar.reset(task, description=f"Reading, pass {len(passes)}")
            passes[-1] = share
            bar.update(task, completed=share)

        yield move


@cache
def _say_why_it_waits() -> None:
    tell(words := "Compiling for this machine. Where the result can be cached, this happens once.")
    stage(words)


@contextmanager
def _compile_notice() -> Iterator[None]:
    from numba.core import event

    members = {"on_start": lambda *_: _say_why_it_waits(), "on_end": lambda *_: None}
    with event.install_listener("numba:compile", type("Notice", (event.Listener,), members)()):
        yield


def _drop_output() -> None:
    """Python flushes standard output as it ends, and that must not fail a second time."""
    with suppress(OSError, ValueError):
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def guarded() -> Iterator[None]:
    """Run a command: warnings become notes, and a user's mistake one line and an exit code."""
    _said.clear()
    try:
        with warnings.catch_warnings(), _compile_notice():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = lambda message, *_, **__: note([str(message)])
            yield
    except BrokenPipeError:
        _drop_output()
    except KeyboardInterrupt:
        tell("Interrupted.")
        raise typer.Exit(130) from None
    except (DataError, OSError, MemoryError) as error:
        _drop_output()
        tell(f"Error: {_cause(error)}")
        raise typer.Exit(1) from None


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory. Use fewer columns or classes."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return str(error)
