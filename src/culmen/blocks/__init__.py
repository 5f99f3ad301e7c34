"""One file for each family: the summary of its columns, and the density estimated from that."""
