"""A model away from Python: as a SQL query, as JavaScript, or as an equation for the field."""

from culmen.errors import DataError


class TooLarge(DataError):
    """The model is too large to write out in the form that was asked for."""


def require_size(size: int, limit: int, what: str, form: str) -> None:
    if size > limit:
        raise TooLarge(
            f"This model is too large for {form}: it needs about {size:,} {what}, and the limit is "
            f"{limit:,}. Fit it on fewer columns or classes, or fit a linear or naive model."
        )
