"""What share of a sample is each class, and whether it is a mix of the known classes at all."""
