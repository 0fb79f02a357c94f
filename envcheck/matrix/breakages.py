"""Look up the version limits that packages have and do not declare to installers."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from functools import lru_cache

from ..model.package import Package
from ..model.record import Record
from ..model.specifier import satisfies, split
from ..model.version import numbers, within
from . import packages, store

_TABLE = "breakages"


class Limit(Record):
    package: str  # the distribution that must stay in range
    specifier: str
    certain: bool  # outside the range its ordinary use fails; otherwise only some part
    error: str  # what it prints then
    cited: str  # the key of its source
    abi: bool = False  # the holder was compiled against an older release of the package
    marker: tuple[str, ...] = ()  # a file of the holder, and the text or undefined symbol in it that is at fault
    under: tuple[str, ...] = ()  # it matters only where one of these is installed
    unless: str = ""  # each VARIABLE=value that lifts it, between blanks
    only_marked: bool = False  # the version alone says nothing: it applies only where the marker was seen
    builds: bool = False  # without any of ``under``, it still stops the build of an extension
    lazy: bool = False  # the holder's own import works, and what fails is loaded later
    beside: tuple[str, ...] = ()  # it matters only where all these requirements are met
    spared_by: tuple[str, ...] = ()  # distributions that work around it
    required: bool = False  # the package must be installed too
    mended_in: str = ""  # a release of the holder that is free of it, where no table lists its releases

    def is_under(self, names: Container[str]) -> bool:
        """Whether ``under`` is met where these distributions are installed."""
        return not self.under or any(name in names for name in self.under)

    def is_beside(self, version_of: Callable[[str], str | None]) -> bool:
        """Whether ``beside`` is met. The function gives None for what is not installed."""
        found = ((version_of(name), specifier) for name, specifier in map(split, self.beside))
        return all(version and satisfies(version, specifier) for version, specifier in found)

    def holds_among(self, version_of: Callable[[str], str | None]) -> bool:
        """Whether ``beside`` and ``spared_by`` leave it in force."""
        return self.is_beside(version_of) and all(version_of(name) is None for name in self.spared_by)

    @property
    def source(self) -> str:
        return str(store.table(_TABLE)["sources"][self.cited])


def limits(name: str, version: str, installer: str = "pip", os: str = "linux", build: str = "") -> tuple[Limit, ...]:
    """What this release of a distribution needs of others. ``build`` is conda's build string, where known."""
    return tuple(
        _limit(row)
        for row in store.naming(_TABLE, name)
        if numbers(version)
        and within(version, *row["when"]["version"])
        and row["when"].get("installer", installer) == installer
        and row["when"].get("not_installer") != installer
        and row["when"].get("os", os) == os
        and (not build or build.startswith(row["when"].get("build", "")))
    )


def of(package: Package, os: str = "linux") -> tuple[Limit, ...]:
    """The limits of an installed package, less those that its files rule out."""
    found = limits(package.name, package.version, package.installer, os, package.build)
    return tuple(limit for limit in found if limit.error not in package.mended)


def involved(versions: Mapping[str, str], os: str = "linux") -> set[str]:
    """The distributions that it takes to judge the rows which these versions, by name, may break."""

    def version_of(name: str) -> str | None:
        return next((versions[each] for each in packages.variants(name) if each in versions), None)

    found: set[str] = set()
    for name in versions.keys() & store.lines_by_name(_TABLE).keys():
        for limit in limits(name, versions[name], os=os):
            version = versions.get(limit.package)
            is_broken = limit.required if version is None else not satisfies(version, limit.specifier)
            if is_broken and limit.is_beside(version_of):
                found.update((name, limit.package, *limit.under, *limit.spared_by))
                found.update(split(each)[0] for each in limit.beside)
    return found


def concern(name: str) -> bool:
    """Whether some row speaks of this distribution."""
    return name in _named()


@lru_cache(maxsize=None)
def _named() -> frozenset[str]:
    rows = store.rows(_TABLE)
    return frozenset(name for row in rows for name in (*row["names"], row["package"], *row.get("under", ())))


def _limit(row: store.Row) -> Limit:
    further = row.get("abi", False), tuple(row.get("marker", ())), tuple(row.get("under", ())), row.get("unless", "")
    return Limit(
        row["package"],
        row["needs"],
        row["certain"],
        row["error"],
        row["source"],
        *further,
        "only_marked" in row,
        "builds" in row,
        "lazy" in row,
        tuple(row.get("beside", ())),
        tuple(row.get("spared_by", ())),
        "required" in row,
        row.get("mended_in", ""),
    )


def can_be_built_for_old_numpy(name: str) -> bool:
    """Whether some release of this distribution has a limit that comes from NumPy's ABI."""
    return any(row.get("abi") for row in store.naming(_TABLE, name))
