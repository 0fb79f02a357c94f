"""Read from a distribution's metadata how it is meant to be used: the imports in its README, and its commands."""

from __future__ import annotations

import re
from typing import Callable, Iterator

from ...model.record import Record
from ...model.version import canonical
from .distributions import Distribution

_MOST, _MOST_NAMES = 8, 50
_EXAMPLE = re.compile(
    r"^[ \t>+]*(?:from ([\w.]+) import(?= )\s*(?:\(\s*)?(\w[\w, ]*|\*)|import ([\w.]+)(?: as \w+)? *$)", re.M
)
_COMMAND = re.compile(r"^([\w.-]+) *= *([\w.]+) *:", re.M)


class Statement(Record):
    module: str
    names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"from {self.module} import {', '.join(self.names)}" if self.names else "import " + self.module

    def loaded(self) -> list[str]:
        """The module, the packages above it, and the names, each of which may be a module too."""
        parts = self.module.split(".")
        above = (".".join(parts[:end]) for end in range(len(parts), 0, -1))
        return [*above, *(f"{self.module}.{name}" for name in self.names)]


def examples(distribution: Distribution, exists: Callable[[str], bool]) -> list[Statement]:
    """The first imports of its own modules that the README shows. One may be of a module that is long gone."""
    found = dict.fromkeys(each for each in _shown(distribution) if _is_own(each.module, distribution))
    return [each for each in found if exists(each.module)][:_MOST]


def command(distribution: Distribution) -> list[Statement]:
    """The import that starts the command with the distribution's own name, if it has one."""
    section = (distribution.read("entry_points.txt") or "").partition("[console_scripts]")[2].partition("\n[")[0]
    modules = (module for name, module in _COMMAND.findall(section) if canonical(name) == distribution.name)
    return [Statement(module) for module in modules if _is_own(module, distribution)]


def _shown(distribution: Distribution) -> Iterator[Statement]:
    for module, listed, plain in _EXAMPLE.findall(distribution.read("METADATA") or ""):
        names = (each.split()[0] for each in listed.split(",") if each.strip(" *"))
        yield Statement(module or plain, tuple(names)[:_MOST_NAMES])


def _is_own(module: str, distribution: Distribution) -> bool:
    return module.partition(".")[0] in distribution.tops
