"""The app's pages. They have the report's style sheet, and escape all text as it does."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from starlette.responses import HTMLResponse

from culmen.version import __version__


@cache
def _environment() -> jinja2.Environment:
    # By its path, since to import the report is to import the whole engine.
    folders = [Path(__file__).parents[1] / part / "templates" for part in ("app", "report")]
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folders),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["version"] = __version__
    return environment


def page(name: str, status: int = 200, **values: Any) -> HTMLResponse:
    text = _environment().get_template(f"{name}.html").render(**values)
    return HTMLResponse(text.encode(errors="replace"), status)


def refusal(status: int, message: str, home: str = "") -> HTMLResponse:
    """Without `home`, it gives nothing away."""
    return page("refusal", status, message=message, home=home)
