"""Importing this fills `fragments.OPERATORS`."""

from . import elementwise, movement, statistics, windows

__all__ = ["elementwise", "movement", "statistics", "windows"]
