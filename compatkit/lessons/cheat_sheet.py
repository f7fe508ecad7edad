"""A released import path."""

from ..course.cheat_sheet import CheatSheet

__all__ = ["CheatSheet"]
