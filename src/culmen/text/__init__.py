"""Results as documents, and those as text for a terminal or a notebook."""
