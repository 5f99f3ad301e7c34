"""Starting and stopping."""

from __future__ import annotations

import asyncio
import secrets
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn

from culmen.app.desk import UPLOAD_BYTES, Desk
from culmen.app.guard import HOST, TOO_LARGE, Guard
from culmen.app.jobs import Perform
from culmen.app.routes import Routes
from culmen.errors import DataError


def serve(
    perform: Perform, table: Path | None, port: int, browser: bool, announce: Callable[[str], None]
) -> None:
    """Until Ctrl-C. `perform` runs a command, and must be a function that can be pickled."""
    if table is not None and table.stat().st_size > UPLOAD_BYTES:
        raise DataError(TOO_LARGE)
    try:
        listening = socket.create_server((HOST, port))
    except OSError as error:
        raise DataError(f"Port {port} cannot be used: {error.strerror}. Choose another.") from None
    if hasattr(signal, "SIGHUP"):  # Closing the terminal must clear the files too.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with listening, tempfile.TemporaryDirectory(prefix="culmen-") as folder:
        desk, token = Desk(Path(folder), perform), secrets.token_urlsafe(24)
        port, routes = listening.getsockname()[1], Routes(desk, token)
        guarded = Guard(routes.application(), port, token)
        settings = uvicorn.Config(
            guarded,
            lifespan="off",
            ws="none",
            log_level="error",
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )

        async def run() -> None:
            address = f"http://{HOST}:{port}/{token}/"
            if table is not None:
                with table.open("rb") as stream:
                    routes.begin(
                        partial(desk.open_table, desk.keep(table.name, stream)), "study", "study"
                    )
                address += "study"
            announce(f"culmen is at {address}\nPress Ctrl-C to stop it.")
            if browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            try:
                await uvicorn.Server(settings).serve([listening])
            finally:
                desk.worker.close()

        try:
            with suppress(KeyboardInterrupt):
                asyncio.run(run())
        finally:
            desk.worker.close()
