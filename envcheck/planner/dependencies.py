"""Choose releases of the well-known libraries, with no network: those of the project's time that work together.

It goes through the libraries once, the pinned ones first and then from the top down, and takes a release only if each
library that it bears on has a release left. The installer is given upper bounds, so it can still go lower for the sake
of a package that the tables lack.
"""

from __future__ import annotations

import re
from typing import Callable, Iterable, Iterator, Mapping

from ..matrix import breakages, history, planned, sources
from ..matrix.history import Release
from ..matrix.imports import predates_cuda
from ..model.package import Package
from ..model.plan import Requirement
from ..model.planning import day
from ..model.planning.project import Need, Selection
from ..model.snapshot import Snapshot
from ..model.specifier import satisfies, tightest
from ..model.version import key, major, release
from ..rules.packages import imports
from .request import Request, is_planned

_HORIZON = 365  # days


def choose(fixed: Mapping[str, str], caps: Mapping[str, str], request: Request, snapshot: Snapshot) -> Selection:
    """``fixed`` holds the versions that the plan has chosen, with CUDA's, and ``caps`` the ranges that those need."""
    chooser = _Chooser(fixed, caps, request, snapshot, undeclared=True)
    chosen = chooser.run()
    plain = {} if request.as_of else _Chooser(fixed, caps, request, snapshot, undeclared=False).run()
    free = {sign.package for sign in sources.assumed()}.union(filter(planned.comes_with_build, chosen))
    held = {name: version for name, version in chosen.items() if plain.get(name) != version and name not in free}
    return Selection(held, tuple(chooser.broken), tuple(chooser.unmet), chosen, chooser.untabled())


def as_installer(
    fixed: Mapping[str, str], request: Request, snapshot: Snapshot, present: Mapping[str, str]
) -> dict[str, str]:
    """What an installer would take by declared bounds alone. It keeps the ``present`` versions where they fit."""
    chooser = _Chooser(fixed, {}, request, snapshot, undeclared=False)
    chooser.present = present
    return chooser.run()


def needs_of(name: str, version: str, present: Iterable[str], snapshot: Snapshot) -> Iterator[Need]:
    """The bounds that a release does not declare, where these others are installed."""
    holder, others = f"{name} {version}", {each: Package(each) for each in present}
    for need in imports.needs_of(Package(name, version, "pip"), others, snapshot):
        yield Need(holder, need.provider, need.specifier, need.error, need.ordinary)
    for limit in breakages.limits(name, version, os=snapshot.machine.system.os or "linux"):
        if limit.is_under(others) and not limit.only_marked and limit.holds_among(dict.fromkeys(others, "").get):
            yield Need(holder, limit.package, limit.specifier, limit.error, limit.certain)


def of_frameworks(request: Request, snapshot: Snapshot) -> list[tuple[str, str]]:
    """The ranges of planned packages that a required library needs, whichever of its allowed releases is taken."""
    present = [r.name for r in request.requirements]

    def ranges(name: str, each: Release) -> set[tuple[str, str]]:
        undeclared = needs_of(name, each.version, (*present, *each.requires), snapshot)
        return {*each.requires.items(), *((need.package, need.specifier) for need in undeclared if need.firm)}

    found: list[tuple[str, str]] = []
    for name in dict.fromkeys(r.name for r in request.requirements if not is_planned(r.name) and not r.is_address):
        allowed = [each for each in history.releases(name) if request.allows(each.version, name)]
        if allowed:  # bounds rise with time, so none is higher than the last release's or lower than the first's
            first, last = ranges(name, allowed[0]), ranges(name, allowed[-1])
            found += sorted((first & last) | _one_sided(last, "<") | _one_sided(first, ">"))
    return [(name, specifier) for name, specifier in found if specifier and is_planned(name)]


def _one_sided(ranges: set[tuple[str, str]], sign: str) -> set[tuple[str, str]]:
    plain = ((name, specifier.split(",")) for name, specifier in ranges if "|" not in specifier)
    return {(name, clause) for name, clauses in plain for clause in clauses if clause.startswith(sign)}


def installable(name: str, python: str) -> list[Release]:
    return [
        each
        for each in history.releases(name, python)
        if satisfies(python, each.python) and (each.source_only or each.has_wheel(python))
    ]


def lacking_wheels(request: Request, python: str) -> int:
    """How many of the pinned libraries, and of those that they hold back, have no wheel for this Python."""
    ranges = [(r.name, r.specifier) for r in request.requirements if r.specifier]
    pinned = (history.release(r.name, r.specifier[2:], python) for r in request.requirements if r.is_exact)
    ranges += [pair for each in pinned if each for pair in each.requires.items() if re.search("<|==|~=", pair[1])]
    known = ((name, specifier) for name, specifier in ranges if not is_planned(name) and history.releases(name))
    ready = ((_ready(installable(name, python)), specifier) for name, specifier in known)
    return sum(not any(satisfies(each.version, specifier) for each in found) for found, specifier in ready)


def _ready(found: list[Release]) -> list[Release]:
    """Of a compiled library only the wheels, since old sources seldom build with today's tools."""
    return [each for each in found if not each.source_only] if any(each.wheels for each in found) else found


class _Chooser:
    def __init__(
        self, fixed: Mapping[str, str], caps: Mapping[str, str], request: Request, snapshot: Snapshot, undeclared: bool
    ) -> None:
        self._request, self._snapshot, self._undeclared, self._caps = request, snapshot, undeclared, caps
        self._python = snapshot.environment.python.version
        self._chosen = {name: release(version) for name, version in fixed.items()}
        self._cuda = fixed.get("cuda", "")
        self._fixed = set(fixed)
        self._left: dict[str, list[Release]] = {}  # by library, the releases that are still possible, the best first
        by_address = {r.name for r in request.requirements if r.is_address}
        self._foreign: Callable[[str], bool] = lambda name: name in by_address or is_planned(name)
        self._waiting = dict.fromkeys(r.name for r in request.requirements if self._is_open(r.name))
        self._needs: dict[str, list[Need]] = {}  # by package, what the chosen releases need of it
        self.present: Mapping[str, str] = {}
        self.broken: list[Requirement] = []
        self.unmet: list[tuple[Need, str]] = []

    def run(self) -> dict[str, str]:
        for name, version in list(self._chosen.items()):
            self._take(name, version)
        for use in self._request.reading.uses if self._undeclared else ():
            if self._request.heeds(use):
                self._narrow(Need(use.name, use.package, use.needs, firm=False))
        done = set()
        while self._waiting:
            name = self._next()
            del self._waiting[name]
            done.add(name)
            best = self._best(name)
            if best:
                self._take(name, best)
            self._waiting = {each: None for each in self._waiting if each not in done}
        return {name: version for name, version in self._chosen.items() if name not in self._fixed}

    def untabled(self) -> dict[str, str]:
        """The undeclared upper bounds on packages whose releases the tables lack, and so cannot choose among."""
        needs = (need for each in self._needs.values() for need in each if need.firm and need.error)
        found: dict[str, list[str]] = {}
        for need in needs:
            is_free = not (self._foreign(need.package) or any(r.specifier for r in self._request.on(need.package)))
            if is_free and need.package not in self._chosen and re.fullmatch(r"<[^|,]+", need.specifier):
                found.setdefault(need.package, []).append(need.specifier)
        return {name: tightest(clauses) for name, clauses in found.items()}

    def _is_open(self, name: str) -> bool:
        """Whether it is ours to choose. If the table starts after the date, it must start with the library itself."""
        first = history.releases(name)[:1] if name not in self._chosen and not self._foreign(name) else ()
        date = self._request.as_of
        return any(
            not date or each.date <= date or (not major(each.version) and each.date <= day.after(date, _HORIZON))
            for each in first
        )

    def _next(self) -> str:
        """A pinned one; or else one that no other is waiting to put a bound on."""
        pinned = (name for name in self._waiting if any(r.specifier[:2] == "==" for r in self._request.on(name)))
        below = {each for name in self._waiting for first in self._options(name)[:1] for each in first.requires}
        return next(pinned, "") or next(
            (name for name in self._waiting if name not in below), next(iter(self._waiting))
        )

    def _options(self, name: str) -> list[Release]:
        if name not in self._left:
            found = self._ordered(name, ",".join(r.specifier for r in self._request.on(name)))
            if name in self.present:
                found.sort(key=lambda each: key(each.version) != key(self.present[name]))
            self._left[name] = [each for each in found if satisfies(each.version, self._caps.get(name, ""))]
        return self._left[name]

    def _ordered(self, name: str, specifier: str) -> list[Release]:
        """The newest of its time first; then the later ones, the nearest first."""
        found = _ready([each for each in installable(name, self._python) if satisfies(each.version, specifier)])
        date = self._date_for(name)
        in_time = [each for each in reversed(found) if not date or each.date <= date]
        later = [each for each in found if date and each.date > date]
        # An older one may have no known bound on a framework that has moved, and works with it no better.
        return in_time[:1] + later + in_time[1:] if self._request.migrated else in_time + later

    def _date_for(self, name: str) -> str:
        """A framework that is later than the date may take its libraries along, and what those bring."""
        request = self._request
        moving = (each for each in request.frameworks if request.as_of and planned.has(each, "moves_libraries"))
        followed = (each for each in moving if planned.framework_under(name) == each or not request.asks_for(name))
        return max([request.as_of, *(history.released_on(each, self._chosen.get(each, "")) for each in followed)])

    def _best(self, name: str) -> str:
        options, pins = self._options(name), [r for r in self._request.on(name) if r.specifier != r.floor]
        needs = [need for need in self._needs.get(name, ()) if need.firm]

        def works(each: Release) -> bool:
            return all(satisfies(each.version, need.specifier) for need in needs) and self._fits(name, each)

        best = next(filter(works, options), None)
        if best is None and self._request.migrated and pins:
            later = self._ordered(
                name, ",".join([self._caps.get(name, ""), *(r.floor for r in self._request.on(name))])
            )
            best = next(filter(works, sorted(later, key=lambda each: key(each.version))), None)
            self.broken += [pin for pin in pins if best and not satisfies(best.version, pin.specifier)]
        if best is None and len(options) == 1:  # the pin stands, and the plan says what it breaks
            best = options[0]
            self.unmet += [(need, best.version) for need in needs if not satisfies(best.version, need.specifier)]
        return best.version if best else ""

    def _needs_of(self, name: str, version: str) -> Iterator[Need]:
        known = history.release(name, version, self._python)
        yield from (Need(f"{name} {version}", *pair) for pair in (known.requires.items() if known else ()))
        if self._undeclared:
            present = (*self._chosen, *self._waiting, *(known.requires if known else ()))
            yield from needs_of(name, version, present, self._snapshot)

    def _fits(self, name: str, candidate: Release) -> bool:
        if predates_cuda(name, candidate.version, self._cuda):
            return False
        ranges: dict[str, list[str]] = {}
        for need in self._needs_of(name, candidate.version):
            ranges.setdefault(need.package, []).extend([need.specifier] if need.firm else [])
        return all(self._can_have(package, each) for package, each in ranges.items() if each)

    def _can_have(self, name: str, ranges: list[str]) -> bool:
        if name in self._chosen:
            return all(satisfies(self._chosen[name], each) for each in ranges)
        options = self._options(name) if self._is_open(name) else []
        return not options or any(all(satisfies(option.version, each) for each in ranges) for option in options)

    def _take(self, name: str, version: str) -> None:
        self._chosen[name] = version
        for need in sorted(self._needs_of(name, version), key=lambda need: not need.firm):
            self._narrow(need)
            if not need.error and self._is_open(need.package):
                self._waiting[need.package] = None

    def _narrow(self, need: Need) -> None:
        name = need.package
        self._needs.setdefault(name, []).append(need)
        if name in self._chosen and need.firm and not satisfies(self._chosen[name], need.specifier):
            self.unmet += [] if is_planned(name) and not need.error else [(need, self._chosen[name])]
        elif self._is_open(name):
            options = self._options(name)
            self._left[name] = [each for each in options if satisfies(each.version, need.specifier)] or options
