"""Ranks, keys, networks, exact sums and the table of statistics, for every back end to share."""
