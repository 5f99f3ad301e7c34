"""Thin scikit-learn classes over the engine."""
