"""List the installed distributions, and choose how far the import statements of each are followed."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator

from ...matrix import bounds, history, imports
from ...matrix import packages as known
from ...matrix.torch import companions
from ...model.package import Need
from ...model.record import Record
from ...model.specifier import declared, satisfies
from ...model.version import canonical, key, major, numbers, release
from .. import files
from ..frameworks import DISTRIBUTIONS
from .distributions import Distribution, latest, metadata_fields
from .imports import HEAD, Trace, Tracer, main_module
from .search_path import Importer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .branches import Branches
    from .exports import Exports

_REQUIRES = "\nRequires-Dist:"
_NAMED = re.compile(r"\0 *(([\w.-]+)[^\n\0]*)")
_SURVEY = 100  # files read in all, of the packages that nothing speaks against
_FEW = 8  # packages among which those are shared; of more, only the ones for deep learning get any
_SEVERAL = 20  # packages that the user chose; of more, none is read closely for that alone
_TOOLS = ("pip", "setuptools", "wheel")
# A static build has no file for these, and a later Python does not know their names.
_ONCE_BUILT_IN = {"parser": (3, 10), **dict.fromkeys(("audioop", "nis", "ossaudiodev", "spwd"), (3, 13))}
_PARTS = 20  # modules among which the main one is looked for
_OFFERS = (b"def ", b"class ", b"Lazy", b"lazy")  # the signs of a file that has something of its own
SMALL_PART = 4  # files; a module that loads no more may be a corner, even of a small package
_CLOSELY = 800  # files read in all, of the packages that are at odds with a library under them
MONTHS = 6  # by which a provider may be newer than its user without a look; older ones get twice as many
_SOON = 2  # likewise for a pinned package that the user chose
THOROUGH = 400  # files read of one package that something does
_CAUSES = _FAULTY, _DOUBTED, _CHOSEN, _BROUGHT = range(4)


class Entry(Record):
    """A distribution that Python would import, with the head of its metadata."""

    distribution: Distribution
    version: str
    requires: tuple[tuple[str, str], ...]  # each line without an extra, and the name in it as it is spelt
    mentions_numpy: bool
    is_old: bool  # its metadata is of a format that builders left behind when NumPy 2 came


class Inventory:
    """Every installed distribution, and what is found out about each."""

    def __init__(
        self,
        distributions: list[Distribution],
        importer: Importer,
        python: str,
        fields: Callable[[str], str] = metadata_fields,
    ) -> None:
        copies: dict[str, list[Distribution]] = {}
        for each in distributions:
            if each.folder == copies.setdefault(each.name, [each])[0].folder and each is not copies[each.name][0]:
                copies[each.name].append(each)
        self.entries = {name: _entry(latest(same), fields) for name, same in copies.items()}
        self.versions = {name: entry.version for name, entry in self.entries.items()}
        self.importer = importer
        self.python = python
        self.needs: dict[str, list[Need]] = {}
        self.mended: dict[str, list[str]] = {}
        spellings = {name for entry in self.entries.values() for _, name in entry.requires}
        self.canonical = {name: name if name in self.entries else canonical(name) for name in spellings}
        self.required = set(self.canonical.values())
        self.faulty: set[str] = set()  # the distributions that a table or a file says cannot import
        self.certain: dict[str, list[str]] = {}  # of each, the missing names that the table is sure of
        self.statements: dict[str, dict[str, None]] = {}  # of each, the imports of its parts that are in doubt
        self.looked_up: dict[tuple[str, bool], list[str]] = {}  # by file, and by whether it was read closely
        self.present: set[tuple[str, bool]] = set()  # the names, as modules or not, that a close reading let pass
        self._tracers: dict[str, Tracer] = {}
        self._exports: dict[str, Exports | None] = {}
        self._hints: dict[str, tuple[str, ...]] = {}
        self._built: dict[str, int] = {}
        self._owners: dict[str, str] = {}
        self._standard: set[str] = set()

    def add(self, name: str, needs: Iterable[Need]) -> None:
        for need in needs:
            self.needs.setdefault(name, []).append(need)

    def declared(self, entry: Entry, provider: str) -> str:
        lines = [line for line, name in entry.requires if self.canonical[name] == provider]
        return declared(lines, self.python, "windows" if os.name == "nt" else "linux").get(provider, "")

    def built(self, entry: Entry) -> int:
        """The month of the tool that built its wheel, which is a little before its own; 0 where that is not known."""
        name = entry.distribution.name
        if name not in self._built:
            builder = entry.distribution.builder()
            self._built[name] = month(history.builder(builder[0]), builder[1]) if builder else 0
        return self._built[name]

    def month(self, entry: Entry) -> int:
        return month(entry.distribution.name, entry.version) or self.built(entry)

    def under(self, entry: Entry) -> list[Entry]:
        """The installed distributions that it requires."""
        names = (self.canonical[spelt] for _, spelt in entry.requires)
        return [self.entries[name] for name in names if name in self.entries]

    def age_hint(self, distribution: Distribution) -> tuple[str, ...]:
        from .age import hint  # only a fault gives cause for it

        if distribution.name not in self._hints:
            is_listed = history.released_on(distribution.name, distribution.version)
            found = distribution.builder() if is_listed else hint(distribution, self.trace(distribution, closely=True))
            self._hints[distribution.name] = found
        return self._hints[distribution.name]

    def tracer(self, distribution: Distribution) -> Tracer:
        if distribution.folder not in self._tracers:
            self._tracers[distribution.folder] = Tracer(distribution.folder, self.importer.suffixes, self._branches)
        return self._tracers[distribution.folder]

    def _branches(self, tracer: Tracer) -> Branches:
        from .branches import Branches  # a healthy environment gives no cause for it

        return Branches(tracer, numbers(self.python), self)

    def is_standard(self, module: str) -> bool:
        """Whether the standard library may have this top-level module. Those built in are known only of this Python."""
        if not self._standard:
            own = os.path.dirname(os.__file__)
            folders = (*self.importer.standard, own, os.path.join(own, "lib-dynload"))
            listed = {name.partition(".")[0] for folder in folders for name in files.list_dir(folder)}
            listed.update(name for name, gone in _ONCE_BUILT_IN.items() if numbers(self.python) < gone)
            self._standard = listed.union(sys.builtin_module_names, getattr(sys, "stdlib_module_names", ()))
        return module in self._standard

    def owner(self, module: str) -> str:
        """The distribution with this top-level package or module; empty unless there is just one."""
        if not self._owners:
            for name, entry in self.entries.items():
                for top in entry.distribution.tops:
                    self._owners[top] = "" if top in self._owners else name
        return self._owners.get(module) or self._owners.get(module + ".py", "")

    def provider(self, dotted: str) -> str:
        """The installed distribution behind a dotted name, which may be a framework; empty where that is unclear."""
        top = dotted.partition(".")[0]
        name = (bounds.provider_of(dotted) or self.owner(top)) if self.importer.knows(top) else ""
        return name if self.versions.get(name) else ""

    def exports(self, provider: str, module: str) -> Exports | None:
        """None unless the provider's own copy is the one that Python would import."""
        if module not in self._exports:
            from .exports import Exports  # a healthy environment gives no cause for it

            entry, copies = self.entries[provider], self.importer.copies(module)
            is_own = bool(copies) and os.path.dirname(copies[0]) == entry.distribution.folder
            path, end = imports.forwards(provider, entry.version) or ("", "")
            forwarded, is_whole, _ = (self.read(path) or "").partition(end) if path else ("", "all", "")
            spelt_out = imports.spells_out(provider, entry.version) and bool(is_whole)
            exports = Exports(self.tracer(entry.distribution), module, spelt_out, forwarded)
            self._exports[module] = exports if is_own else None
        return self._exports[module]

    def imported_module(self, distribution: Distribution) -> str:
        """Its main module, unless another copy comes first on the path."""
        module = main_module(distribution)
        copies = self.importer.copies(module) if module else []
        if "." in module and not self.importer.copies(module.partition(".")[0]):  # nothing hides its namespace
            return module
        return module if copies and os.path.dirname(copies[0]) == distribution.folder else ""

    def trace(self, distribution: Distribution, most: int = THOROUGH, closely: bool = False) -> Trace:
        module = self.imported_module(distribution)
        return self.tracer(distribution).trace(module, most, closely) if module else Trace(set(), {})

    def main_part(self, distribution: Distribution) -> str:
        """Of a package that no table covers and whose ``__init__.py`` offers nothing, the module that loads most."""
        loaded = () if bounds.covers(distribution.name) else self.trace(distribution).files
        if not 0 < len(loaded) <= 2 or any(map(offers, loaded)):
            return ""
        tracer = self.tracer(distribution)
        modules = tracer.public_modules(self.imported_module(distribution))[:_PARTS]
        parts = {part: tracer.trace(part, THOROUGH).files for part in modules}
        largest = max(parts, key=lambda part: len(parts[part]), default="")
        size = len(parts.get(largest, ()))
        return largest if size > SMALL_PART and 3 * size > 2 * len(set().union(*parts.values())) else ""

    def read(self, relative: str) -> str | None:
        """A file of the copy that Python would import, by its path below site-packages."""
        module, *inside = relative.split("/")
        copies = self.importer.copies(module if inside else module.partition(".")[0])
        return files.read_text(os.path.join(copies[0], *inside)) if copies else None


def no_module(module: str) -> str:
    """The error that the user sees."""
    return f"ModuleNotFoundError: No module named '{module}'"


def offers(path: str) -> bool:
    """Whether a file has something of its own for those who import it."""
    source = files.read_bytes(path) or b""
    return any(sign in source for sign in _OFFERS)


def _entry(distribution: Distribution, read_fields: Callable[[str], str]) -> Entry:
    if not distribution.metadata.endswith(".dist-info"):
        return Entry(distribution, distribution.version, (), True, True)
    fields = read_fields(distribution.metadata + os.sep + "METADATA")
    lines = [line for line in fields.split(_REQUIRES)[1:] if "extra ==" not in line]  # most are for extras
    requires = tuple(_NAMED.findall("\0" + "\0".join(lines))) if lines else ()
    is_old = fields.startswith(("Metadata-Version: 1", "Metadata-Version: 2.0", "Metadata-Version: 2.1"))
    return Entry(distribution, distribution.version, requires, "Dist: numpy" in fields, is_old)


def traces(inventory: Inventory) -> Iterator[tuple[Entry, Trace]]:
    """A package with a fault, or that is at odds with a library under it, is read closely.

    So is one that the user chose, if it imports a far later one, or is one of few beside a library that is behind.
    Of other old ones, the first file is read if it names a module that is gone.
    """
    causes = _causes(inventory)
    faulty, doubted, chosen, brought = (
        [inventory.entries[name] for name, cause in causes.items() if cause == each] for each in _CAUSES
    )
    read = {entry.distribution.name: inventory.trace(entry.distribution, closely=True) for entry in faulty}
    doubted.sort(
        key=lambda entry: (entry.distribution.name in inventory.required, bounds.covers(entry.distribution.name))
    )
    unsettled = [entry for entry in _unsettled(inventory) if causes.get(entry.distribution.name, _CHOSEN) >= _CHOSEN]
    doubted += sorted(unsettled, key=lambda entry: bounds.lists(entry.distribution.name))
    chosen = [entry for entry in chosen if entry not in unsettled] if unsettled else chosen
    read.update(_survey(chosen, inventory))
    doubted += [entry for entry in chosen if _imports_a_later_one(entry, read, inventory)]
    left = _CLOSELY
    for entry in doubted:
        if left > 0:
            trace = read[entry.distribution.name] = inventory.trace(entry.distribution, min(left, THOROUGH), True)
            left -= len(trace.files)
    yield from ((inventory.entries[name], trace) for name, trace in read.items())
    gone = [module.encode() for module in imports.retired(inventory.python) if not inventory.importer.knows(module)]
    gone += [name.encode() for _, name, _ in imports.dropped() if not inventory.importer.knows(name)]
    for entry in (*doubted, *chosen, *brought) if gone else ():
        if entry.distribution.name not in read and _names_any(entry.distribution, gone):
            yield entry, inventory.trace(entry.distribution, 1)


def _unsettled(inventory: Inventory) -> Iterator[Entry]:
    """What a framework requires that stands on a pre-release, and the packages that the user chose, if they are few."""
    for framework in (inventory.entries[name] for name in DISTRIBUTIONS if name in inventory.entries):
        yield from (each for each in inventory.under(framework) if has_a_pre_release(each, inventory))
    leaves = [entry for name, entry in inventory.entries.items() if name not in inventory.required]
    if len(leaves) <= _SEVERAL:
        leaves = [entry for entry in leaves if entry.distribution.name not in _TOOLS and is_library(entry)]
        uncovered = [entry for entry in leaves if not bounds.covers(entry.distribution.name)]
        yield from uncovered if uncovered and _is_behind(inventory) else ()
        yield from (entry for entry in leaves if entry not in uncovered and _is_pinned_apart(entry, leaves, inventory))


def _is_pinned_apart(entry: Entry, leaves: list[Entry], inventory: Inventory) -> bool:
    """Whether a covered package is pinned beside something of another time. The table misses its guarded imports."""
    if _is_companion(entry) or history.is_newest(entry.distribution.name, entry.version, inventory.python):
        return False
    own = inventory.month(entry)
    listed = (each for each in inventory.under(entry) if bounds.lists(each.distribution.name))
    day = history.released_on(entry.distribution.name, entry.version)
    is_overtaken = any(inventory.month(each) - own > _SOON or _is_a_major_on(each, day) for each in listed)
    return is_overtaken or any(abs(inventory.month(each) - own) > MONTHS for each in leaves)


def _is_a_major_on(entry: Entry, day: str) -> bool:
    """Whether its major release came after that day."""
    earlier = history.on_date(entry.distribution.name, day) if day else None
    return bool(earlier and (major(earlier.version) or 0) < (major(entry.version) or 0))


def has_a_pre_release(entry: Entry, inventory: Inventory) -> bool:
    """Whether a library that it requires is one. An installer takes those only when told to."""
    early = (each for each in inventory.under(entry) if not each.version.replace(".", "").isdigit())
    return any(key(each.version) < key(release(each.version)) and is_library(each) for each in early)


def _is_behind(inventory: Inventory) -> bool:
    """Whether a pin or time keeps a library of the table from its newest release."""
    listed = ((name, version) for name, version in inventory.versions.items() if bounds.lists(name))
    return any(not history.is_newest(*each, inventory.python) for each in listed if each[0] not in _TOOLS)


def _survey(chosen: list[Entry], inventory: Inventory) -> Iterator[tuple[str, Trace]]:
    """The packages that nothing requires, which the user chose, share a small budget of files."""
    if len(chosen) > _FEW:  # a few files of each would show nothing
        chosen = [each for each in chosen if _is_for_deep_learning(each) and not bounds.covers(each.distribution.name)]
    chosen = sorted(chosen, key=lambda entry: (bounds.covers(entry.distribution.name), not entry.is_old))
    left = _SURVEY
    for done, entry in enumerate(chosen):
        if left > 0:
            share = 3 * left // (2 * (len(chosen) - done) + 1) + 1  # most packages leave some of theirs
            trace = inventory.trace(entry.distribution, min(left, share, _SURVEY // 2))
            left -= len(trace.files)
            yield entry.distribution.name, trace


def _providers(trace: Trace, inventory: Inventory) -> list[Entry]:
    owners = map(inventory.owner, sorted({name.partition(".")[0] for name in trace.foreign}))
    return [inventory.entries[name] for name in owners if name]


def _imports_a_later_one(entry: Entry, read: dict[str, Trace], inventory: Inventory) -> bool:
    """Whether a surveyed package was built long before one that it imports or requires, or imports one that was."""
    name = entry.distribution.name
    if name not in read or bounds.covers(name):
        return False
    if len(read[name].files) <= SMALL_PART and any(map(bounds.provider_of, read[name].foreign)):
        return True  # it costs little, and a wheel that the installer built from source hides its age
    providers = _providers(read[name], inventory)
    unlisted = (each for each in providers if not bounds.lists(each.distribution.name) and is_library(each))
    if any(_is_of_another_time(each, inventory) or any(overridden(each, inventory)) for each in unlisted):
        return True
    months = map(inventory.month, (*providers, *inventory.under(entry)))
    return any(theirs - inventory.built(entry) > 2 * MONTHS for theirs in months)


def _names_any(distribution: Distribution, modules: list[bytes]) -> bool:
    """Whether the start of its first file may import one of these."""
    top = next((top for top in distribution.tops if top.rpartition(".")[2] in (top, "py") and top[0] != "_"), "")
    path = distribution.folder + os.sep + (top if top.endswith(".py") else top + os.sep + "__init__.py")
    head = files.read_bytes(path, HEAD) or b""
    rest = head.replace(b"import", b"")  # which holds the name of the module imp
    if not any(module in rest for module in modules):
        return False
    lines = (line for line in head.split(b"\n") if line.startswith((b"import ", b"from ", b"__import__(")))
    return not set(modules).isdisjoint(re.findall(rb"\w+", b" ".join(lines)))


def _stands_on_a_framework(entry: Entry) -> bool:
    return any(spelt in DISTRIBUTIONS for _, spelt in entry.requires)


def _is_for_deep_learning(entry: Entry) -> bool:
    return _stands_on_a_framework(entry) or any(imports.is_volatile(canonical(spelt)) for _, spelt in entry.requires)


def _causes(inventory: Inventory) -> dict[str, int]:
    """Why each package is read, of those that are."""
    absent = {spelt for spelt, name in inventory.canonical.items() if name not in inventory.entries}
    libraries = {name: entry for name, entry in inventory.entries.items() if is_library(entry)}
    causes: dict[str, int] = {}
    forced: set[str] = set()
    for name, entry in libraries.items():
        is_leaf = name not in inventory.required
        if name in inventory.faulty or any(spelt in absent and ";" not in line for line, spelt in entry.requires):
            causes[name] = _FAULTY
        elif bounds.covers(name):
            on_framework = _stands_on_a_framework(entry)
            forced.update(overridden(entry, inventory) if on_framework or is_leaf else ())
            if (on_framework or is_leaf) and not _is_companion(entry) and _is_out_of_step(entry, inventory):
                is_pinned = not history.is_newest(name, entry.version, inventory.python)
                causes[name] = _DOUBTED if is_pinned or _has_a_provider_held_back(entry, inventory) else _CHOSEN
            elif entry.is_old and on_framework:
                causes[name] = _BROUGHT
        elif is_leaf or any(spelt == "setuptools" for _, spelt in entry.requires):
            forced.update(overridden(entry, inventory))
            causes[name] = _DOUBTED if _is_of_another_time(entry, inventory) else _CHOSEN
        elif _stands_on_a_framework(entry) and _is_of_another_time(entry, inventory):
            causes[name] = _DOUBTED
        elif entry.is_old or (entry.distribution.compiled and entry.distribution.was_built_here()):
            causes[name] = _BROUGHT  # what the installer has just built may be far older than its metadata
    for name, entry in libraries.items() if forced else ():  # what forced one bound has seldom spared the others
        if causes.get(name) != _FAULTY and not forced.isdisjoint(overridden(entry, inventory)):
            causes[name] = _DOUBTED
    return causes


def _is_of_another_time(entry: Entry, inventory: Inventory) -> bool:
    """Whether a package that no table covers was built long before a library under it, or long after one held back.

    The first counts for an old package, and for the libraries that change fastest. A major release is always long.
    """
    for name in _under(entry, inventory) & inventory.versions.keys():
        version, may_break = (
            inventory.versions[name],
            entry.is_old or name in DISTRIBUTIONS or imports.is_volatile(name),
        )
        if not (bounds.lists(name) if may_break else bounds.covers(name)):
            continue
        is_held_back = not history.is_newest(name, version, inventory.python)
        released = month(name, version) if may_break or is_held_back else 0
        ahead = released - inventory.built(entry) if released else 0
        if (may_break and ahead > MONTHS) or (is_held_back and -ahead > MONTHS):
            return True
        if may_break and ahead > 0:
            earlier = history.on_date(name, history.later(history.released_on(name, version), -ahead))
            if earlier and major(earlier.version) != major(version):
                return True
    return False


def _under(entry: Entry, inventory: Inventory) -> set[str]:
    """The libraries that it requires, and those that its ordinary parts use where they are installed."""
    return {inventory.canonical[spelt] for _, spelt in entry.requires}.union(imports.under(entry.distribution.name))


def is_library(entry: Entry) -> bool:
    name = entry.distribution.name
    return bool(entry.distribution.tops) and name not in DISTRIBUTIONS and name != "pip" and not known.is_vendor(name)


def _is_companion(entry: Entry) -> bool:
    """One that goes with one release of a framework, as torchvision does, is as old as that."""
    pins = ["==" in line for line, spelt in entry.requires if spelt in DISTRIBUTIONS]
    return any(pins) or (bool(pins) and entry.distribution.name in companions())


def overridden(entry: Entry, inventory: Inventory) -> Iterator[str]:
    """The packages that are outside the range that it declares. Where others require it, only those of the table."""
    is_leaf = entry.distribution.name not in inventory.required
    for line, spelt in entry.requires:
        name = inventory.canonical[spelt]
        is_plain = line != spelt and ";" not in line and "[" not in line
        version = inventory.versions.get(name) if is_plain and (is_leaf or bounds.lists(name)) else ""
        if version and not satisfies(version, line[len(spelt) :].strip("() ")):
            yield name


def _has_a_provider_held_back(entry: Entry, inventory: Inventory) -> bool:
    """Whether a listed library under it is a year older, though a newer release was out. A pin does that."""
    day = history.released_on(entry.distribution.name, entry.version)
    for name in {inventory.canonical[spelt] for _, spelt in entry.requires} & inventory.versions.keys() if day else ():
        theirs = history.released_on(name, inventory.versions[name]) if bounds.lists(name) else ""
        if theirs and history.later(theirs, 2 * MONTHS) < day:
            current = history.on_date(name, history.later(day, -MONTHS))
            if current and current.date > theirs:
                return True
    return False


def _is_out_of_step(entry: Entry, inventory: Inventory) -> bool:
    """Whether a library that it stands on may be of another time. Releases of one time fit together."""
    own = month(entry.distribution.name, entry.version)
    names = _under(entry, inventory).union(DISTRIBUTIONS) & inventory.versions.keys()
    months = filter(None, (month(name, inventory.versions[name]) for name in names if bounds.lists(name)))
    return not own or any(each - own > MONTHS or own - each > 2 * MONTHS for each in months)


def month(name: str, version: str) -> int:
    date = history.released_on(name, version)
    return 12 * int(date[:4]) + int(date[5:7]) if date else 0
