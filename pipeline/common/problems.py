"""Collect the faults of an input, so that they are reported in one go."""

from pydantic import ValidationError

from .errors import DataError

MAX_LISTED = 200


class Problems:
    def __init__(self) -> None:
        self.count = 0
        self._listed: list[str] = []

    def add(self, message: str) -> None:
        self.count += 1
        if len(self._listed) < MAX_LISTED:
            self._listed.append(message)

    def raise_any(self) -> None:
        if self.count == 1:
            raise DataError(self._listed[0])
        if self.count:
            lines = [f"{self.count:,} problems:", *self._listed]
            if self.count > len(self._listed):
                lines.append(f"and {self.count - len(self._listed):,} more")
            raise DataError("\n  ".join(lines))


def explain(error: ValidationError, within: str = "") -> str:
    """Pydantic's first few findings on one line. `within` starts each one's place."""
    findings, start = error.errors(include_input=False)[:5], (within,) if within else ()
    return "; ".join(
        f"{'.'.join(map(str, start + finding['loc'])) or 'the entry'}: {finding['msg']}"
        for finding in findings
    )
