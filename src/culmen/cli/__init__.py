"""The command line: parse, call the engine, print."""

import gc
import signal
import sys
from collections.abc import Sequence


def run(arguments: Sequence[str]) -> int:
    """Run one command in this process, and give its exit code."""
    from culmen.cli.commands import app

    try:
        app(list(arguments), prog_name="culmen", obj=list(arguments))
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> None:
    # Most of a short command is imports, and the collector would walk their objects many times.
    gc.set_threshold(20_000)
    # Ending by an exception removes half-written files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    try:
        code = run(sys.argv[1:])
    except KeyboardInterrupt:
        code = 130
    gc.freeze()
    sys.exit(code)
