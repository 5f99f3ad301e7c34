"""Held-out results, the choice of columns, suspect rows, and how far apart classes are.

`study.study` is the one entry; it gives a `result.Evaluation`.
"""
