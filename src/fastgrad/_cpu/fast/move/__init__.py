"""Copies, gathers, scatters and sums. They are bound by memory, and try to waste no traffic."""
