"""Importing this fills `fragments.OPERATORS`."""

from . import elementwise, movement, products, statistics, windows

__all__ = ["elementwise", "movement", "products", "statistics", "windows"]
