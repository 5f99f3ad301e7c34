"""A process that does the work, so that it can be stopped at any moment."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from culmen.errors import DataError


class Progress(NamedTuple):
    words: str
    share: float | None = None


class Stopped(Exception):
    """The process ended before it had answered."""


class Worker:
    """It stays between jobs, since starting takes longer than most of them."""

    def __init__(self, folder: Path, warm_up: Callable[[], Iterator[bool]]) -> None:
        self._folder, self._warm_up = folder, warm_up
        self.progress, self._closed = Progress("Starting"), False
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        given = theirs, self._folder, self._warm_up
        self._process = context.Process(target=_work, args=given, daemon=True)
        self._process.start()
        theirs.close()

    def call(self, job: Callable[..., Any], *arguments: Any) -> Any:
        """`job(tell, *arguments)`, where `tell` takes a `Progress`. One at a time."""
        if self._closed:
            raise Stopped
        if not self._process.is_alive():
            self._start()
        self.progress = Progress("Getting ready")
        try:
            self._pipe.send((job, arguments))
            while isinstance(answer := self._pipe.recv(), Progress):
                self.progress = answer
        except (EOFError, OSError):
            self._process.join()
            raise Stopped from None
        if isinstance(answer, DataError):
            raise answer
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def close(self) -> None:
        self._closed = True
        self.stop()


def _work(pipe: Connection, folder: Path, warm_up: Callable[[], Iterator[bool]]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then stops this.
    os.chdir(folder)
    # Whatever a stopped job leaves is then cleared with the rest.
    tempfile.tempdir = tempfile.mkdtemp(prefix=".", dir=folder)
    gc.set_threshold(20_000)  # Or it would walk the libraries' objects many times in a study.
    warming = warm_up()
    with suppress(EOFError, OSError):
        while True:
            while not pipe.poll() and next(warming, False):
                pass
            job, arguments = pipe.recv()
            try:
                answer = job(pipe.send, *arguments)
            except DataError as error:
                answer = DataError(str(error))
            except Exception as error:
                traceback.print_exc()
                answer = DataError(
                    f"culmen met a fault of its own: {type(error).__name__}: {error}"
                )
            pipe.send(answer)
