"""From a table, wherever it lies, to a model: sources, passes over them, and the ordered merge."""
