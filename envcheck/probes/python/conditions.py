"""Answer what a module asks about its environment as it loads: is this installed, and in which version?

The usual helpers are known by their names, since every library has its own copy of them.
"""

from __future__ import annotations

import operator
import os
import re
import sys
from typing import TYPE_CHECKING, Any, Callable, Sequence

from ...model.record import Record
from ...model.specifier import satisfies, split
from ...model.version import canonical, key, numbers, public, release

if TYPE_CHECKING:
    from typing import Protocol

    from .exports import Exports
    from .search_path import Importer

    class Installed(Protocol):
        """The part of an inventory that is asked."""

        importer: Importer
        versions: dict[str, str]

        def is_standard(self, module: str) -> bool: ...
        def read(self, relative: str) -> str | None: ...
        def provider(self, dotted: str) -> str: ...
        def exports(self, provider: str, module: str) -> Exports | None: ...


UNKNOWN: Any = object()
ORDERS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_OPPOSITE = dict(zip(ORDERS, (">=", ">", "!=", "==", "<", "<=")))
_BY_FUNCTION = {"operator." + function.__name__: sign for sign, function in ORDERS.items()}
_PARSES = re.compile(r"_?(?:parse|(?:parse_|digit_|Loose|Pkg)?[Vv]ersion|version_parse|V)")
_FINDS = re.compile(r"_?(?:is_)?(?:module|package|dep)_(?:available|installed)")
_COMPARES = re.compile(r"is_(\w+?)_(?:version|(greater_or_equal))")
_REQUIREMENT = re.compile(r"[\w.-]+ *(?:[<>=!]=? *[\w.]+[, ]*)*")
_OWN_VERSION = re.compile(r"""^__version__ = ["'](.*)["']$""", re.M)
_MOST_ITEMS = 200  # in a tuple and the tuples in it
_PLAIN: dict[str, Callable[..., Any]] = {"int": int, "bool": bool, "tuple": tuple, "len": len, "all": all, "any": any}


class Dotted(Record):
    """A module, or something in one of which only the name is known."""

    name: str


class Version(Record):
    """A parsed version."""

    text: str
    of: str = ""  # the distribution that is installed in this version


class _VersionOf(str):
    """The version of a distribution, as a string."""

    of = ""


class Raised(Exception):
    """The code that is read would raise the exception of this name."""


class Conditions:
    """Without an inventory, only the Python is known."""

    def __init__(self, python: tuple[int, ...], inventory: Installed | None) -> None:
        self._python = (*python, "final", 0) if len(python) == 3 else python
        self._inventory = inventory
        self._spelt: dict[str, list[str]] = {}  # by module, the versions that its first file gives it
        self.compared: list[tuple[str, str]] = []  # a distribution, and the range in which its test would have flipped

    def finds(self, module: str) -> bool | None:
        """Whether the module is there. None for one of the standard library, and for a part without a file."""
        top, inventory = module.partition(".")[0], self._inventory
        if not inventory or not top.isidentifier() or inventory.is_standard(top):
            return None
        if not inventory.importer.knows(top):
            return None if top.startswith("_") else False  # a private one may be built into that interpreter
        copies = inventory.importer.copies(top)
        inside = module.split(".")[1:]
        return True if copies and (not inside or inventory.importer.resolve(os.path.join(copies[0], *inside))) else None

    def lacks(self, dotted: str, is_module: bool) -> bool:
        """Whether an installed package is surely without that module or name."""
        top = dotted.partition(".")[0]
        provider = self._inventory.provider(dotted) if self._inventory else ""
        exports = self._inventory.exports(provider, top) if self._inventory and provider else None
        return bool(exports and exports.lacks(dotted, is_module))

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, Dotted):
            if name == "__version__":
                return self._version(owner.name)
            known = {"sys.version_info": self._python or UNKNOWN, "sys.platform": sys.platform, "os.name": os.name}
            return known.get(f"{owner.name}.{name}", Dotted(f"{owner.name}.{name}"))
        if isinstance(owner, Version):
            parts = dict(zip(("major", "minor", "micro"), (*numbers(owner.text), 0, 0)))
            whole = {"release": numbers(owner.text), "base_version": release(owner.text), "public": public(owner.text)}
            return {**parts, **whole}.get(name, UNKNOWN)
        return dict(zip(("major", "minor"), owner)).get(name, UNKNOWN) if owner is self._python else UNKNOWN

    def call(self, spelt: str, values: Sequence[Any]) -> Any:
        """What a function returns that is spelt so, and is given no keywords."""
        name = spelt.rpartition(".")[2]
        if spelt in _PLAIN and all(map(is_plain, values)):
            return computed(_PLAIN[spelt], *values)
        if len(values) == 3 and name.lstrip("_") == "compare_version" and isinstance(values[1], Dotted):
            return self._compared(values[0], _BY_FUNCTION.get(values[1].name, ""), values[2])
        if not values or not all(isinstance(value, str) for value in values):
            return UNKNOWN
        compares = _COMPARES.fullmatch(name)
        if compares and len(values) == (1 if compares.group(2) else 2):
            return self._compared(compares.group(1), ">=" if compares.group(2) else values[0], values[-1])
        return self._ask(spelt, name, values[0]) if len(values) == 1 else UNKNOWN

    def _ask(self, spelt: str, name: str, word: str) -> Any:
        if numbers(word):
            return Version(word, getattr(word, "of", "")) if _PARSES.fullmatch(name) else UNKNOWN
        if name == "find_spec" and "." not in word:
            return {True: Dotted("importlib.spec"), False: None, None: UNKNOWN}[self.finds(word)]
        if _FINDS.fullmatch(name):  # some take the name of a distribution, so only a yes is sure
            return self.finds(word) or UNKNOWN
        if not self._inventory:
            return UNKNOWN
        if name == "version" and "metadata" in spelt:
            if canonical(word) not in self._inventory.versions:
                raise Raised("PackageNotFoundError")
            return self._installed(canonical(word))
        if name == "RequirementCache" and _REQUIREMENT.fullmatch(word):
            wanted, specifier = split(word)
            version = self._inventory.versions.get(wanted, "")
            return satisfies(version, specifier) if version.replace(".", "").isdigit() else UNKNOWN
        return UNKNOWN

    def _version(self, module: str) -> Any:
        """A part may have a version of its own, unless its distribution is the whole of it, as in a namespace."""
        provider = self._inventory.provider(module) if self._inventory else ""
        if not self._inventory or not provider or not provider.endswith(module.partition(".")[2]):
            return UNKNOWN
        if module not in self._spelt:
            path, read = module.replace(".", "/"), self._inventory.read
            self._spelt[module] = _OWN_VERSION.findall(read(path + "/__init__.py") or read(path + ".py") or "")
        installed = numbers(self._inventory.versions[provider])[:2]
        is_another = any(numbers(each)[:2] not in (installed, (), (0, 0)) for each in self._spelt[module])
        return UNKNOWN if is_another else self._installed(provider)

    def _installed(self, name: str) -> Any:
        version = _VersionOf(self._inventory.versions.get(name, "") if self._inventory else "")
        version.of = name
        return version if numbers(version) else UNKNOWN

    def _compared(self, module: Any, sign: str, bound: Any) -> Any:
        """Helpers differ in whether a pre-release counts for its release."""
        version = self._version(module) if isinstance(module, str) else UNKNOWN
        if version is UNKNOWN or sign not in ORDERS or not isinstance(bound, str) or not numbers(bound):
            return UNKNOWN
        sides = (Version(release(version)), Version(version, version.of))
        return _agreed(*(self.compare(each, sign, Version(bound)) for each in sides))

    def compare(self, left: Any, sign: str, right: Any) -> Any:
        order = ORDERS[sign]
        if sign not in ("<", ">=") and _is_borderline(left, right):
            return UNKNOWN
        if isinstance(left, Version) and isinstance(right, Version):
            holds = order(key(left.text), key(right.text))
            if left.of and not right.of:
                self.compared.append((left.of, (_OPPOSITE[sign] if holds else sign) + right.text))
            return holds
        if not is_plain(left) or not is_plain(right):
            return UNKNOWN
        if isinstance(left, str) and isinstance(right, str) and numbers(left) and numbers(right):
            return _agreed(order(left, right), order(key(left), key(right)))  # torch's string compares by numbers
        return computed(order, left, right) if isinstance(left, str) == isinstance(right, str) else UNKNOWN


def computed(function: Callable[..., Any], *values: Any) -> Any:
    try:
        result = function(*values)
    except (TypeError, ValueError, LookupError, OverflowError):
        return UNKNOWN
    return small(tuple(result)) if isinstance(result, (list, tuple)) else result


def small(items: tuple[Any, ...]) -> Any:
    """The tuple, unless it is large. One that holds another twice doubles in each line."""
    inside = list(items)
    for each in inside:
        if len(inside) > _MOST_ITEMS:
            return UNKNOWN
        inside += each if type(each) is tuple else ()
    return items


def is_plain(value: Any) -> bool:
    return all(map(is_plain, value)) if type(value) is tuple else value is None or isinstance(value, (str, int))


def truth(value: Any) -> bool | None:
    """A tuple in a test is a helper's new answer, which misleads its caller. Only a real import can name that fault."""
    if isinstance(value, Dotted):
        return True if value.name == "importlib.spec" else None
    return bool(value) if is_plain(value) and not isinstance(value, tuple) else None


def _is_borderline(left: Any, right: Any) -> bool:
    """Whether a local tag would decide, which ``__version__`` may have though the metadata does not."""
    texts = [each.text if isinstance(each, Version) else each for each in (left, right)]
    is_installed = any(isinstance(each, _VersionOf) for each in texts)
    return is_installed and all(isinstance(each, str) for each in texts) and key(texts[0]) == key(texts[1])


def _agreed(one: Any, other: Any) -> Any:
    return one if one == other else UNKNOWN
