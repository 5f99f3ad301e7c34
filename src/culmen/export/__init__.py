"""A model away from Python: as a SQL query, as JavaScript, or as an equation for the field."""

from culmen.errors import DataError


class TooLarge(DataError):
    """The model is too large to write out in the form that was asked for."""
