"""What a dashboard is made of, whichever program shows it."""

from __future__ import annotations

from dataclasses import dataclass

GRAY = "#6e7079"


@dataclass(frozen=True)
class Level:
    """Values from `start` up to the next level have this colour. The value `start` itself may have a name."""

    start: int
    colour: str
    name: str = ""


@dataclass(frozen=True)
class Query:
    expression: str
    legend: str = ""


@dataclass(frozen=True)
class Column:
    """Shows a label as text or, with a unit, the value of a query. Without a width it shares what is left."""

    source: str
    title: str = ""
    width: int = 0
    unit: str = "string"
    decimals: int = 0
    levels: tuple[Level, ...] = ()


@dataclass(frozen=True)
class Panel:
    """The size is in cells of a grid that is 24 wide."""

    title: str
    description: str
    size: tuple[int, int]
    queries: list[Query]


@dataclass(frozen=True)
class Stat(Panel):
    levels: tuple[Level, ...]


@dataclass(frozen=True)
class Table(Panel):
    columns: list[Column]
    # Titles of columns. One that starts with a minus sorts downwards.
    order: list[str]


@dataclass(frozen=True)
class Graph(Panel):
    unit: str = "none"
    decimals: int | None = None


@dataclass(frozen=True)
class Section:
    """Its panels fill the grid from left to right. One without a title has no heading."""

    title: str
    panels: list[Panel]
