"""Loading libraries and kernels while the user is still choosing."""

from collections.abc import Iterator

from culmen.app.jobs import Perform
from culmen.app.preview import preview
from culmen.data import FOLDER

PENGUINS = FOLDER / "penguins.csv"


def warm_up(perform: Perform) -> Iterator[bool]:
    """A rehearsal, in short steps so that real work can come between them."""
    preview(lambda _: None, str(PENGUINS), {})
    yield True
    from culmen.report.images import Drawing

    yield True
    perform(["fit", str(PENGUINS), "--target", "species"], lambda _: None)
    yield True
    Drawing("", lambda ax: ax.plot([0, 1]), "").images("svg")
