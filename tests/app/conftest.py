import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest


@contextmanager
def running(folder, *options):
    """The app's process and address. Its temporary files go in `folder`."""
    command = [sys.executable, "-m", "culmen", "app", "--no-browser", *options]
    settings = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=settings) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.send_signal(signal.SIGINT)


@pytest.fixture(scope="session")
def start():
    return running


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with running(tmp_path_factory.mktemp("app")) as (_, address):
        yield address


@pytest.fixture
def page(browser, address):
    """On a phone's screen. A script's error, or a request to anywhere else, fails the test."""
    page, trouble = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.set_default_timeout(180_000)  # Kernels may have to be compiled.
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on(
        "request", lambda sent: sent.url.startswith((address, "data:")) or trouble.append(sent.url)
    )
    page.goto(address)
    yield page
    page.close()
    assert not trouble
