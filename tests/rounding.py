"""nbval's comparison, made to accept a last digit that another processor rounds the other way.

A value that lies on a rounding boundary moves by one unit in its last printed place. That is rare,
so only a few numbers of a cell may move, whereas a changed seed moves most of them. A count is
never rounded, so a whole number may move only where a unit marks it as a measurement: after the
number, or in the heading of its column. Words and the shapes of tables must match exactly.
"""

import re
from decimal import Decimal

from nbval.plugin import IPyNbCell

NUMBERS_PER_MOVE = 50  # a cell may have one moved value, and one more for each so many numbers

# Not the digits of a name or version, such as CM1, p90_cm or 802.15.4.
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?(?:e[-+]?\d+)?(?!\w|\.\d)")
_UNIT = r"(?:%|(?:[cm]?m|[mnp]?s|db|[gm]?hz|ppm|per ?cent)(?![a-z\d]))"
# The unit may follow an interval, as in 12 (10 to 14) cm.
_REST_OF_INTERVAL = r"(?: ?[(\[][-\d. ,to]+| to [-\d.]+|, [-\d.]+\]| ± [\d.]+)?[)\]]?"
_UNIT_FOLLOWS = re.compile(rf"{_REST_OF_INTERVAL} ?{_UNIT}", re.I)
_MEASURED_HEADING = re.compile(rf"(?<![a-z']){_UNIT}\)?$|^(?:low|high)$", re.I)


class RoundingCell(IPyNbCell):
    """nbval's own means is a list of patterns to blank out, which cannot express a tolerance."""

    @classmethod
    def in_place_of(cls, item):
        details = {"cell_num": item.cell_num, "cell": item.cell, "options": item.options}
        return cls.from_parent(item.parent, name=item.name, **details)

    def compare_outputs(self, test, ref, skip_compare=None):
        if super().compare_outputs(test, ref, skip_compare):
            return True
        return differ_by_rounding(self._texts(ref), self._texts(test))

    def _texts(self, outputs):
        texts = []
        for output in outputs:
            forms = dict(output.get("data") or {output.get("name"): output.get("text", output)})
            if "<table" in forms.get("text/html", ""):
                forms.pop("text/plain", None)  # the same table, with no marks between its columns
            compared = sorted(set(forms) - set(self.parent.skip_compare))
            texts += [f"{kind}: {self.sanitize(forms[kind])}" for kind in compared]
        return texts


def differ_by_rounding(stored, computed):
    """Whether two lists of a cell's outputs are equal but for a few last digits."""
    if list(map(_without_numbers, stored)) != list(map(_without_numbers, computed)):
        return False
    old, new = ([n for text in texts for n in _numbers(text)] for texts in (stored, computed))
    moved = set()  # a value that is shown twice moves twice, and counts once
    for (before, is_measured), (after, _) in zip(old, new, strict=True):
        if before != after:
            last_place = min(Decimal(text).as_tuple().exponent for text in (before, after))
            is_count = not is_measured and re.fullmatch(r"-?\d+ -?\d+", f"{before} {after}")
            if is_count or abs(Decimal(before) - Decimal(after)) > Decimal(10) ** last_place:
                return False
            moved.add((before, after))
    return len(moved) <= 1 + len(old) // NUMBERS_PER_MOVE


def _without_numbers(text):
    """A number that gains a digit or a sign also changes the spaces that align it."""
    return re.sub(" *\0", "\0", _NUMBER.sub("\0", text))


def _numbers(text):
    """Each number as it is printed, and whether a unit marks it as a measurement."""
    measured, headings = [], []
    for row in re.finditer(r"(?s)<tr.*?</tr>", text):
        cells = list(re.compile(r"(?s)<t([hd])[^>]*>(.*?)</t").finditer(text, *row.span()))
        headings = headings or [cell[2] for cell in cells]
        for heading, cell in zip(headings, cells, strict=False):
            if cell[1] == "d" and _MEASURED_HEADING.search(heading):
                measured.append(range(*cell.span()))
    for number in _NUMBER.finditer(text):
        in_column = any(number.start() in span for span in measured)
        yield number[0], in_column or bool(_UNIT_FOLLOWS.match(text, number.end()))
