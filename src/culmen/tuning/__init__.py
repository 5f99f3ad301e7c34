"""How a model's shape is settled: given by the recipe, or chosen from the data."""
