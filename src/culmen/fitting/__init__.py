"""Running summaries over chunks, threads, files and clusters, and merging them in order."""
