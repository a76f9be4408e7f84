"""Read coordinates that are written with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable

from ...common.errors import DataError

# 1,234 may be a thousand pixels or one. In 123,456 the mark is decimal: no picture is that wide.
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d?([.,])\d{3}", re.ASCII)
_PLAIN = re.compile(r"[+-]?(?:\d+(?:([.,])\d*)?|([.,])\d+)(?:[eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2})([., '’])(\d{3})(?:(?!\2)([.,])(\d+))?", re.ASCII)


class NumberReader:
    """Reads a number such as 1,234 in the way that the table's unambiguous numbers are written."""

    def __init__(self, cells: Iterable[str], delimiter: str | None) -> None:
        marks = {mark for cell in cells if (mark := _decimal_mark(_tidy(cell)))}
        self._is_decimal: dict[str, bool] = {}
        if len(marks) == 1:
            self._is_decimal = {mark: mark in marks for mark in ".,"}
        elif not marks and delimiter != ";":  # Locales with decimal commas use semicolons.
            self._is_decimal = {".": True}

    def read(self, cell: str) -> float:
        text = _tidy(cell)
        if either := _EITHER_WAY.fullmatch(text):
            whole, fraction = text.replace(either[1], ""), text.replace(",", ".")
            if either[1] not in self._is_decimal:
                raise DataError(f"{cell} may mean {whole} or {fraction}; write {whole} or {text}0")
            return float(fraction if self._is_decimal[either[1]] else whole)
        if _PLAIN.fullmatch(text):
            return float(text.replace(",", "."))
        if grouped := _GROUPED.fullmatch(text):
            return float(f"{grouped[1]}{grouped[3]}.{grouped[5] or 0}")
        raise DataError(f"{cell[:40]!r} is not a number")


def _decimal_mark(text: str) -> str | None:
    if _EITHER_WAY.fullmatch(text):
        return None
    if plain := _PLAIN.fullmatch(text):
        return plain[1] or plain[2]
    grouped = _GROUPED.fullmatch(text)
    return grouped[4] if grouped else None


def _tidy(cell: str) -> str:
    """Make narrow and non-breaking spaces, full-width digits and the minus sign plain."""
    return unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
