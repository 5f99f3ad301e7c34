"""What a column is, from what its values do: a measurement, a category, or a way to cheat.

`review.review` is the one entry, for the command line and `evaluate` alike.
"""
