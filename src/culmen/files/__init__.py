"""Tables in files: read block by block, described, and written."""
