"""Held-out results, the choice of columns, suspect rows, and how far apart classes are.

`run.study` is the one entry, for the command line and Python alike. It gives a `result.Study`.
"""
