"""The default model's sources of evidence: each a shape, and a summary of rows under that shape."""
