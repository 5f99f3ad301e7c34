import pytest

import culmen


@pytest.fixture(scope="session")
def birds():
    return culmen.penguins()


@pytest.fixture
def visit(browser):
    """Opens a file on a phone's screen. Any complaint, or request for more, fails the test."""
    page, trouble = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))

    def open_file(path):
        own = (path.as_uri(), "data:")
        page.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent.url))
        page.goto(path.as_uri())
        return page

    yield open_file
    page.close()
    assert not trouble
