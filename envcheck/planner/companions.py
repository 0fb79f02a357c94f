"""Choose what goes with a framework: extensions, OpenMMLab releases that accept each other, and undeclared bounds."""

from __future__ import annotations

from functools import lru_cache
from typing import Iterable, Iterator, Mapping

from ..matrix import arch, breakages, extensions, openmmlab
from ..matrix.extensions import Release
from ..matrix.packages import MMCV, folder_of
from ..model.package import Package
from ..model.record import Record
from ..model.snapshot import Snapshot
from ..model.specifier import satisfies, split
from ..model.specifier import tightest as tightest
from ..model.version import key, major, minor, numbers, release
from ..rules.machine import devices
from .candidates import Candidate, platform
from .request import MMCV_OWNERS, Request, is_planned


class Addon(Record):
    name: str
    version: str
    has_kernels: bool = True
    url: str = ""  # of its prebuilt wheel, or of the page that lists it
    stays: bool = False  # it is installed, and sound
    dated: bool = False  # the generation that was asked for does not go with this torch

    @property
    def runs_setup(self) -> bool:
        """Whether the installer must run its setup.py, be there kernels to compile or not."""
        return self.compiled_here or (not self.stays and openmmlab.is_source_only(self.name, self.version))

    @property
    def compiled_here(self) -> bool:
        return self.has_kernels and not self.url and not self.stays


def mmcv(family: Family, torch: Candidate, snapshot: Snapshot, request: Request) -> Addon | None:
    found = _best(_mmcv_options(family, torch, snapshot, request))
    return found and found._replace(dated=major(found.version) != major(family.mmcv[0][1]))


def _best(options: Iterator[Addon]) -> Addon | None:
    """To spare a build is worth an older release, but not a pre-release or the generation before."""
    first = next(options, None)
    if first is None or not first.compiled_here:
        return first
    return next((option for option in options if not option.compiled_here and _same_generation(option, first)), first)


def _same_generation(option: Addon, best: Addon) -> bool:
    return major(option.version) == major(best.version) and key(option.version)[1] >= min(key(best.version)[1], 0)


def _mmcv_options(family: Family, torch: Candidate, snapshot: Snapshot, request: Request) -> Iterator[Addon]:
    owners = [request.installed[name] for name in MMCV_OWNERS if name in request.installed]
    whole = len(owners) == 1 and not owners[0].without_ops and not owners[0].leftovers
    sound = whole and torch.present and not any(extension.distribution in MMCV_OWNERS for extension in request.rebuild)
    for name, version in family.mmcv:
        has_ops = openmmlab.has_ops(name, version)
        if not has_ops or (sound and request.has(name, version)):
            yield Addon(name, version, has_ops, stays=whole and request.has(name, version))
            continue
        url = _prebuilt(name, version, torch, snapshot)
        if url or satisfies(torch.version, openmmlab.builds_under(name, version)):
            yield Addon(name, version, url=url)


def _prebuilt(name: str, version: str, torch: Candidate, snapshot: Snapshot) -> str:
    python, glibc = snapshot.environment.python.version, snapshot.machine.system.glibc
    return extensions.prebuilt(name, version, torch.facts, *platform(snapshot), python, glibc) if torch.build else ""


def extension_releases(snapshot: Snapshot, request: Request) -> dict[str, list[Release]]:
    """By extension that is asked for, the releases that the cards, the Python and the pins allow under some torch."""
    python = minor(snapshot.environment.python.version)
    capabilities = {gpu.capability for gpu in devices.gpus(snapshot) if gpu.capability}

    def fits(name: str, row: Release) -> bool:
        runs = all(any(arch.sass_runs(sass, capability) for sass in row.sass) for capability in capabilities)
        return runs and request.allows(row.version, name) and satisfies(python, row.python)

    asked = {name: rows for name, rows in extensions.releases().items() if request.asks_for(name)}
    return {name: [row for row in rows if fits(name, row)] for name, rows in asked.items()}


def extension(name: str, releases: list[Release], torch: Candidate, snapshot: Snapshot) -> Addon | None:
    """The best of these releases for this torch."""
    accepted = {specifier for specifier in {row.torch for row in releases} if satisfies(torch.version, specifier)}
    fitting = (row for row in releases if row.torch in accepted and key(torch.facts.cuda) >= key(row.cuda_from))
    return _best(Addon(name, row.version, url=_prebuilt(name, row.version, torch, snapshot)) for row in fitting)


class Family(Record):
    members: Mapping[str, str] = {}  # all but mmcv, with their versions
    mmcv: tuple[tuple[str, str], ...] = ()  # the distributions and versions of it that they all accept, the best first


def limits(name: str, version: str, request: Request) -> tuple[str, ...]:
    """The installed files outrank the table: people edit these ranges, and forks differ."""
    return (
        request.installed[name].limits
        if request.has(name, version) and request.installed[name].limits
        else openmmlab.limits(name, version)
    )


def refusing_checkpoints(members: Mapping[str, str], torch: str) -> list[str]:
    """Those that cannot load their own checkpoints under this torch."""
    return [name for name, version in members.items() if not satisfies(torch, openmmlab.loads_under(name, version))]


def failing_to_train(addons: Iterable[Addon], torch: str) -> list[Addon]:
    """Those whose first training step fails under this torch."""
    family = (addon for addon in addons if addon.name in MMCV_OWNERS)
    return [addon for addon in family if not satisfies(torch, openmmlab.trains_under(addon.name, addon.version))]


def families(request: Request, python: str) -> Iterator[Family]:
    """The best first. Each offers only an mmcv that none before it did, since that alone decides whether torch fits."""
    asked = [name for name in openmmlab.names() if name not in MMCV_OWNERS and request.asks_for(name)]
    if not asked and not request.asks_for(*MMCV_OWNERS):
        yield Family()
        return
    # A toolbox's release decides those of the libraries below it, and has the more limits.
    asked.sort(key=lambda name: -len(openmmlab.limits(name, openmmlab.versions(name)[0])))
    yield from _Search(request, python).extend({}, asked, ())


class _Search:
    def __init__(self, request: Request, python: str) -> None:
        self._request, self._python = request, python
        self._offered: set[tuple[str, str]] = set()
        self._known: dict[str, list[str]] = {}
        self._ranges: dict[str, set[tuple[str, str]]] = {}
        self._mmcv = [(name, version) for name in _owners(request) for version in self._versions(name, *MMCV_OWNERS)]
        self._mmcv.sort(key=lambda option: (request.has(*option), key(option[1])), reverse=True)

    def extend(
        self, chosen: dict[str, str], waiting: list[str], needs: tuple[tuple[str, str], ...]
    ) -> Iterator[Family]:
        uses_mmcv = self._request.asks_for(*MMCV_OWNERS) or any(name == MMCV for name, _ in needs)
        if uses_mmcv and not self._mmcv_for(chosen, needs):
            return
        if not waiting:
            options = self._mmcv_for(chosen, needs) if uses_mmcv else []
            self._offered.update(options)
            yield Family(chosen, tuple(options))
            return
        name = waiting[0]
        if name not in self._known:
            self._known[name] = self._versions(name, name)
        for version in self._known[name]:
            more = tuple(map(split, limits(name, version, self._request)))
            picked = {**chosen, name: version}
            if all(satisfies(picked[other], specifier) for other, specifier in needs + more if other in picked):
                known = (other for other, _ in more if other in openmmlab.names() and other not in MMCV_OWNERS)
                brought = [other for other in known if other not in picked and other not in waiting]
                yield from self.extend(picked, waiting[1:] + brought, needs + more)
                if uses_mmcv and not self._mmcv_for(chosen, needs):
                    return

    def _mmcv_for(self, chosen: dict[str, str], needs: tuple[tuple[str, str], ...]) -> list[tuple[str, str]]:
        fitting = set(self._mmcv).intersection(*(self._within(range_) for name, range_ in needs if name == MMCV))
        fitting -= self._offered
        asked = self._request.asks_for
        # mmcv 1.x has no operators, so whoever asks for it beside a toolbox that needs them means mmcv-full.
        if any(openmmlab.needs_ops(*member) for member in chosen.items()) or not asked(*MMCV_OWNERS):
            return [option for option in self._mmcv if option in fitting and openmmlab.has_ops(*option)]
        owners = [name for name in MMCV_OWNERS if asked(name) or not asked(MMCV)]
        return [option for option in self._mmcv if option in fitting and option[0] in owners]

    def _within(self, specifier: str) -> set[tuple[str, str]]:
        if specifier not in self._ranges:
            self._ranges[specifier] = {option for option in self._mmcv if satisfies(option[1], specifier)}
        return self._ranges[specifier]

    def _versions(self, name: str, *pinned_as: str) -> list[str]:
        request = self._request
        pins = ",".join(pin.specifier for pin in request.on(*pinned_as))
        known = [version for version in openmmlab.versions(name) if not pins or satisfies(version, pins)]
        # A toolbox's first releases assert no range of mmcv, yet work with few. Only a pin can ask for those.
        known = [version for version in known if openmmlab.limits(name, version)] or known
        known = [version for version in known if _runs_under(self._python, name, version)]
        package = request.installed.get(name) if request.mending else None
        if package:
            local = name not in MMCV_OWNERS and package.location and "-packages" not in package.location
            stays = [package.version] if request.allows(package.version, *pinned_as) else []
            known = stays + ([] if local else [version for version in known if version != package.version])
        # As pip does, take a pre-release only for want of a release.
        return sorted(known, key=lambda v: (not request.has(name, v), key(v) < key(release(v))))


@lru_cache(maxsize=None)
def _runs_under(python: str, name: str, version: str) -> bool:
    return not python or satisfies(python, openmmlab.pythons(name, version))


def _owners(request: Request) -> list[str]:
    named = [name for name in MMCV_OWNERS if name != MMCV and request.asks_for(name) and not request.mending]
    return named[:1] or [
        n for n in MMCV_OWNERS if request.asks_for(n) or openmmlab.has_ops(n, openmmlab.versions(n)[0])
    ]


def needed(
    versions: Mapping[str, str], frameworks: tuple[Candidate, ...], request: Request, os: str
) -> dict[str, str] | None:
    """By package, the specifier that these releases need. None where that leaves no version that the pins allow.

    A limit that only some runs depend on gives way to a pin.
    """
    kept = {candidate.facts.distribution: candidate.version for candidate in frameworks if candidate.present}
    chosen = {folder_of(name): version for name, version in {**kept, **versions}.items()}
    holders = {**pinned(request), **kept, **versions}
    around = {folder_of(name) for name in (*holders, *request.installed, *(r.name for r in request.requirements))}
    limits = [
        limit
        for name, version in holders.items()
        for limit in breakages.of(_package(name, version, request), os)
        if not limit.only_marked and limit.is_under(around)
        if limit.holds_among(lambda name: holders.get(name, "") if folder_of(name) in around else None)
    ]
    declared = {"numpy": [c.offer.numpy for c in frameworks if c.offer]}  # the installer will see to these
    bounds: dict[str, list[str]] = {}
    for limit in sorted(limits, key=lambda limit: not limit.certain):
        name = limit.package
        if folder_of(name) in chosen:
            fits = satisfies(chosen[folder_of(name)], limit.specifier)
        else:
            clauses = bounds.get(name, []) + limit.specifier.split(",")
            fits = bool(
                example(",".join([*clauses, *declared.get(name, ()), *(p.specifier for p in request.on(name))]))
            )
            bounds.update({name: clauses} if fits else {})
        if limit.certain and not fits:
            return None
    return {name: tightest(clauses) for name, clauses in sorted(bounds.items())}


def pinned(request: Request) -> dict[str, str]:
    """The versions of the packages that are left to the installer, where a pin leaves it no choice."""
    exact = (r for r in request.requirements if r.specifier.startswith("==") and "," not in r.specifier)
    return {r.name: r.specifier[2:].rstrip(".*") for r in exact if not is_planned(r.name)}


def _package(name: str, version: str, request: Request) -> Package:
    """One that stays is known by its files, which may rule a limit out."""
    stays = (
        request.keep_framework
        and name in request.installed
        and release(request.installed[name].version) == release(version)
    )
    return (
        request.installed[name]
        if stays and request.installed[name].installer != "conda"
        else Package(name, version, "pip")
    )


@lru_cache(maxsize=1024)
def example(specifier: str) -> str:
    """A version in the range, as high as its bounds suggest; empty if there is none."""
    points = [(999,), (0, 0, 1)]
    for clause in specifier.replace("|", ",").split(","):
        bound = numbers(clause.lstrip("<>=!~ "))
        while len(bound) > 1 and bound[-1] == 0:
            bound = bound[:-1]
        if bound:
            points += [bound, (*bound, 0, 0, 1), *([(*bound[:-1], bound[-1] - 1, 999)] if bound[-1] else [])]
    written = [clause.lstrip("=") for clause in specifier.split(",") if clause.startswith("==") and "*" not in clause]
    trials = written + [".".join(map(str, point)) for point in sorted(points, reverse=True)]
    return next((version for version in trials if satisfies(version, specifier)), "")
