"""Record what could not be checked, and why."""

from __future__ import annotations

from .record import Record
from .text import Text, text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    T = TypeVar("T")


class Gap(Record):
    """One line under "not checked": a file that a probe could not read, or a rule that lacks a fact."""

    subject: str
    reason: Text
    code: str = ""  # the finding code that stays undecided, where a rule is speaking


def part(subject: str, gaps: list[Gap], fallback: T, work: Callable[[], T]) -> T:
    """Run one step of a probe, whose failure costs its own part of the report and no more."""
    try:
        return work()
    except Exception as error:
        gaps.append(Gap(subject, text("envcheck failed while looking at this: {error}", error=repr(error))))
        return fallback
