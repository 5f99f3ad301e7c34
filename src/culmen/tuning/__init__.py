"""The default model: learners propose sources of evidence, and one stacker weighs them."""
