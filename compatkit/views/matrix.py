from . import table


def legend() -> str:
    return table.LEGEND.html
