"""How a board's format is described: a pattern for a whole message, and what a match says."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

# What loggers leave after a message: a CSV's quotes and empty cells, or Python's b'...\r\n'.
_ENDING = r"""(?:[\s"',;\0]|\\[rn])*+"""
# What may stand just before one. Anything else is the stump of another line.
_OPENING = r"""(?<![^\s"',;:>|)\]\0\ufeff])"""


@dataclass(slots=True)
class Message:
    """One tag's ranges at one time.

    `count` numbers the round, if the board does. `stamp` is the time as a table's row spells it.
    """

    anchors: Sequence[str]
    ranges_m: Sequence[float]
    tag: str | None = None
    count: int | None = None
    time_s: float | None = None
    stamp: str | None = None
    nlos_probability: float = 0.0


@dataclass(frozen=True)
class Format:
    """A layout of lines.

    Attributes
    ----------
    name, board
        As `format` spells it, and as the report does.
    mark
        A pattern that begins a message. What precedes its first match is the logger's prefix.
    body
        A pattern for the whole message, as strict as the firmware allows.
    read
        The messages in a match of `body`, or none if it contradicts itself.
    is_round
        Whether a message is a whole round. If not, a round ends when an anchor comes again.
    wraps_at
        Where the count of rounds begins again, if it does.
    """

    name: str
    board: str
    mark: str
    body: str
    read: Callable[[re.Match[str]], list[Message]]
    is_round: bool = True
    wraps_at: int = 0

    @cached_property
    def line(self) -> re.Pattern[str]:
        """A whole line, with its prefix in group 1. Only the first mark is tried."""
        return re.compile(rf"(?>(.*?)(?={self.mark})){_OPENING}(?:{self.body}){_ENDING}", re.ASCII)

    def messages(self, line: str) -> list[Message]:
        """What a line says, or nothing unless it is whole."""
        match = self.line.fullmatch(line)
        return self.read(match) if match else []
