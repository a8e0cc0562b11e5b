"""The functions that a user's own `@njit` code can call. They run on the calling thread."""

import importlib


def register() -> None:
    """Numba calls this before its first compile, by the entry point in pyproject.toml."""
    for module in ("medians", "gathers"):
        importlib.import_module(f"{__name__}.{module}")
