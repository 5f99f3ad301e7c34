"""The ways in which columns may be distributed. A family owns all of its mathematics."""
