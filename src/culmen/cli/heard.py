"""Running a command for the app, which takes what it would have told a terminal."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr, redirect_stdout

from culmen.app.jobs import Done
from culmen.app.worker import Progress
from culmen.cli import console, run
from culmen.text.render import Printable


class _Listener:
    def __init__(self, tell: Callable[[Progress], None]) -> None:
        self._tell, self._words = tell, "Reading the table"
        self.result: Printable | None = None

    def present(self, result: Printable) -> None:
        self.result = result

    def stage(self, words: str) -> None:
        self._words = words
        self._tell(Progress(words))

    def move(self, share: float) -> None:
        self._tell(Progress(self._words, share))


def perform(arguments: Sequence[str], tell: Callable[[Progress], None]) -> Done:
    listener, said = _Listener(tell), io.StringIO()
    token = console.listener.set(listener)
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(said):
            code = run(arguments)
    finally:
        console.listener.reset(token)
    before, _, error = f"\n{said.getvalue()}".partition("\nError: ")
    lines = before.splitlines()
    notes = [line.removeprefix("Note: ") for line in lines if line.startswith("Note: ")]
    sections = listener.result.sections() if listener.result else []
    return Done(
        error.strip() or ("The command failed." if code else ""),
        notes,
        lines[-1] if lines else "",
        sections,
    )
