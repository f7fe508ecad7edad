from .blocks import DoubleConv, Down, Up

__all__ = ["DoubleConv", "Down", "Up"]
