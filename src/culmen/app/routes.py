"""Each form starts one step in the background, and the browser waits for the page that follows."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from culmen.app import forms
from culmen.app.desk import REPORT, UPLOAD_BYTES, Desk
from culmen.app.guard import TOO_LARGE
from culmen.app.pages import page, refusal
from culmen.app.preview import MOST_COLUMNS
from culmen.app.warming import PENGUINS
from culmen.app.worker import Stopped
from culmen.errors import DataError

_PATIENCE = 0.5
"""Seconds for which a request waits for a step, before the page shows its progress."""
_NO_TABLE = "If it is a model that you saved, open it in the second box below."
_USES = ("calls", "shares", "score", "explain", "export")


class Routes:
    def __init__(self, desk: Desk, token: str) -> None:
        self._desk, self._home = desk, f"/{token}/"
        self._task: asyncio.Task[None] | None = None
        self._next, self._cancelled = "", False
        self._message: tuple[str, str] = ("", "")
        """The page that it is for, and what went wrong there."""

    def application(self) -> Starlette:
        home, steps = self._home, "{step:str}"
        routes = [
            Route(f"{home}progress", self._progress),
            Route(f"{home}files/{{name}}", self._download),
            Route(f"{home}cancel", self._cancel, methods=["POST"]),
            Route(home, self._show),
            Route(home + steps, self._show),
            Route(home + steps, self._submit, methods=["POST"]),
        ]
        handlers = {HTTPException: self._lost, Exception: self._lost}
        return Starlette(routes=routes, exception_handlers=handlers)

    def _lost(self, request: Request, error: Exception) -> Response:
        status = getattr(error, "status_code", 500)
        said = {404: "There is no such page.", 500: f"culmen met a fault of its own: {error}"}
        return refusal(status, said.get(status, "That request could not be read."), self._home)

    def _to(self, name: str) -> Response:
        return RedirectResponse(self._home + name, 303)

    @property
    def _busy(self) -> bool:
        return self._task is not None and not self._task.done()

    async def _wait(self) -> None:
        if self._task is not None:
            await asyncio.wait([self._task], timeout=_PATIENCE)

    def begin(self, step: Callable[[], None], then: str, otherwise: str) -> None:
        """Do a step, and go on to the page `then`; or to `otherwise`, with the reason."""

        async def run() -> None:
            try:
                await asyncio.to_thread(step)
                self._next = then
            except Stopped:
                lost = "The work stopped unexpectedly. There may not be enough memory for it."
                self._message = (
                    otherwise,
                    "Cancelled. Your choices are kept." if self._cancelled else lost,
                )
            except (DataError, OSError) as error:
                self._message = otherwise, str(error)

        self._next, self._message, self._cancelled = otherwise, ("", ""), False
        self._task = asyncio.create_task(run())

    async def _progress(self, request: Request) -> Response:
        await self._wait()
        words, share = self._desk.worker.progress
        return JSONResponse(
            {"next": None if self._busy else self._next, "words": words, "share": share}
        )

    async def _cancel(self, request: Request) -> Response:
        self._cancelled = True
        while self._busy:  # A step may be between two jobs.
            await asyncio.to_thread(self._desk.worker.stop)
            await self._wait()
        return self._to(self._next)

    async def _download(self, request: Request) -> Response:
        if (name := request.path_params["name"]) not in self._desk.downloads:
            raise HTTPException(404)
        return FileResponse(self._desk.folder / name, filename=name)

    async def _show(self, request: Request) -> Response:
        desk, name = self._desk, request.path_params.get("step", "")
        ready = {"": True, "study": desk.table, "report": desk.fitted, "use": desk.facts}
        if name not in (*ready, "working"):
            raise HTTPException(404)
        if self._busy:
            return page("working", progress=desk.worker.progress)
        if name == "working" or not ready[name]:
            return self._to(self._next if ready.get(self._next.partition("#")[0]) else "")
        message = self._message[1] if self._message[0] == name else ""
        return page(
            {"": "start", "report": "fitted"}.get(name, name),
            step=name,
            desk=desk,
            ready=ready,
            report=desk.page(REPORT) if name == "report" else "",
            message=message,
            remedies=forms.remedies(message),
            roles={option: f"{words} ({option})" for option, words in forms.ROLES.items()},
            limits={"bytes": UPLOAD_BYTES, "said": TOO_LARGE, "columns": MOST_COLUMNS},
        )

    async def _submit(self, request: Request) -> Response:
        async with request.form(max_files=1, max_fields=1_000) as data:
            if not self._busy:
                self._start(request.path_params["step"], data)
        await self._wait()
        return self._to("working" if self._busy else self._next)

    def _start(self, step: str, data: FormData) -> None:
        desk, upload, name = self._desk, data.get("file"), ""
        form = {key: value for key, value in data.items() if isinstance(value, str)}
        if isinstance(upload, UploadFile) and (given := upload.filename):
            if step == "table" and given.casefold().endswith((".json", ".html")):
                self._next, self._message = "", ("", f"{given} is no table. {_NO_TABLE}")
                return
            last = {"table": desk.table, "model": ""}.get(step, desk.other)
            name = desk.keep(given, upload.file, last)
        if step == "penguins":
            with PENGUINS.open("rb") as stream:
                step, name = "table", desk.keep(PENGUINS.name, stream, desk.table)
        if step in ("table", "model") and not name:
            self._next, self._message = "", ("", "Choose a file first.")
        elif step == "table":
            self.begin(partial(desk.open_table, name), "study", "study")
        elif step == "model":
            self.begin(partial(desk.open_model, name, given or name), "use", "")
        elif step in ("look", "fit") and desk.table:
            self.begin(
                partial(getattr(desk, step), form), "report" if step == "fit" else "study", "study"
            )
        elif step == "figures" and desk.fitted and desk.fitted_with:
            self.begin(partial(desk.figures, form), "report", "report")
        elif step in _USES and desk.facts:
            if name:
                desk.open_other(name)
                form["rows"] = "other"
            desk.uses |= form
            self.begin(partial(getattr(desk, step), form), "use#result", "use")
        else:
            raise HTTPException(404)
