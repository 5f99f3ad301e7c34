"""Arithmetic as a graph of named operations, which SQL and JavaScript only render."""
