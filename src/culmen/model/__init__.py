"""The fitted model: Bayes' rule, decisions, explanations and the model file."""
