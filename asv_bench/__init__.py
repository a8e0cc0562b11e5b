"""Benchmarks: an asv suite, and commands that need no asv."""
