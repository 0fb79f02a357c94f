"""List the Python and compiled files that a distribution installed, and tell which of them its import loads."""

from __future__ import annotations

import os
import re
from bisect import bisect
from collections.abc import Iterator
from itertools import islice

from ...binary.errors import BinaryError
from ...binary.source import open_regular
from ...model.package import Package
from .. import files
from .distributions import Distribution, decoded
from .imports import imported_names

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeAlias


Sizes: TypeAlias = "dict[str, int | None]"  # by path below the distribution's folder, with forward slashes

_PIECE, _MOST_PIECES = 1 << 15, 1 << 10
_DIGITS = 19
_CONDA_HEAD = 1 << 21  # the keys are sorted, so the list of files comes before the far longer paths_data
_PYTHON, _PACKAGE = b".py,", rb"/__init__\.py,"
_ROW_END = 256  # more than a hash and a size take
_SIZE = rb",[^,\n]*,(\d{0,18})"
_LINUX_ROW, _WINDOWS_ROW = rb"(\.so(?:\.\d+)*)" + _SIZE, rb"(\.(?:pyd|dll))" + _SIZE


class Manifest:
    """The rows of a RECORD. It can run to megabytes, so only those that are asked for are parsed."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def compiled(self, windows: bool) -> Sizes:
        rows = re.finditer(_WINDOWS_ROW if windows else _LINUX_ROW, self._content)
        return {decoded(self._before(row.start()) + row[1]): int(row[2]) if row[2] else None for row in rows}

    def python(self, skipped: tuple[str, ...] = (), most: int = 0) -> Sizes:
        """Those outside tests and the ``skipped`` folders. Of more than ``most``, the upper packages and a sample."""
        is_long = most and len(self._content.split(_PYTHON, most + 1)) > most + 1
        lines = sorted(decoded(self._sample(most) if is_long else self._content).split("\n"))
        for folder in skipped:
            del lines[bisect(lines, folder) : bisect(lines, folder + "~")]
        rows = [line.rstrip().rpartition(",") for line in lines if ".py," in line and "/tests/" not in line]
        return {
            start.partition(".py,")[0] + ".py": int(size) if size.isdecimal() and len(size) < _DIGITS else None
            for start, _, size in rows
            if ".py," in start
        }

    def lists(self, path: str) -> bool:
        return path.encode() + b"," in self._content

    def _sample(self, most: int) -> bytes:
        content = self._content
        packages = (row.start() for row in re.finditer(_PACKAGE, content))
        places = list(islice((at for at in packages if self._before(at).count(b"/") < 2), most))
        places += [content.find(_PYTHON, start) for start in range(0, len(content), len(content) // most + 1)]
        return b"\n".join(
            self._before(at) + content[at : at + _ROW_END].partition(b"\n")[0] for at in places if at >= 0
        )

    def _before(self, end: int) -> bytes:
        """The start of the row, up to this place."""
        return self._content[self._content.rfind(b"\n", 0, end) + 1 : end]


def _is_of_headers(rows: bytes) -> bool:
    """Most of a framework's rows are those of its include folder, and a folder's rows stand together."""
    folder, is_include, _ = rows[:_ROW_END].partition(b"\n")[0].partition(b"/include/")
    last = rows[rows.rfind(b"\n", 0, -1) + 1 :]
    return bool(is_include) and last.startswith(folder + is_include) and b".pyc" not in last  # bytecode may come last


def of_wheel(distribution: Distribution) -> Manifest:
    """Read in pieces, since fresh memory for the whole file would cost more than the reading."""
    try:
        with open_regular(distribution.metadata + os.sep + "RECORD") as record:
            pieces = islice(iter(lambda: record.read(_PIECE) + record.readline(_PIECE), b""), _MOST_PIECES)
            return Manifest(b"".join(rows for rows in pieces if not _is_of_headers(rows)))
    except (BinaryError, OSError):
        return Manifest(b"")


def of_conda(record: Package) -> Manifest:
    """conda rewrites files as it installs them, so their sizes stay unknown."""
    head = (files.read_bytes(record.source, _CONDA_HEAD) or b"").partition(b'"paths_data"')[0]
    paths = re.findall(rb'site-packages/(?!\w+/include/)([^"\n]*)"', head)
    return Manifest(b"".join(path + b",,\n" for path in paths))


def module_of(path: str) -> str:
    """a.b for a/b.py, a/b/__init__.py and a/b.abi3.so."""
    folder, _, name = path.rpartition("/")
    stem = name.partition(".")[0]
    return (folder if stem == "__init__" else f"{folder}/{stem}".lstrip("/")).replace("/", ".")


def imported(folder: str, top: str, paths: list[str]) -> set[str]:
    """The modules among these files that ``import top`` loads: by statements that are sure to run, or usually do."""
    modules = {module_of(path): path for path in sorted(paths, key=lambda path: path.endswith(".py"))}
    found, waiting = {top}, [top]
    for module in waiting:
        path = modules.get(module, "")
        for name in _imports(os.path.join(folder, path), ".".join(path.split("/")[:-1])):
            while name:
                if name in modules and name not in found:
                    found.add(name)
                    waiting.append(name)
                name = name.rpartition(".")[0]
    return found


def implied(folder: str, top: str) -> Sizes:
    """Where there is no list: the modules directly in a package that its own first files take for granted."""
    waiting = [f"{top}/__init__.py"]
    for path in waiting:
        for name in _imports(os.path.join(folder, path), top):
            parts = name.split(".")  # the last may be an attribute
            if parts[0] == top and len(parts) > 2 and f"{top}/{parts[1]}.py" not in waiting:
                waiting.append(f"{top}/{parts[1]}.py")
    inside = {path: files.list_dir(os.path.join(folder, path[: -len(".py")])) for path in waiting}
    # A folder may hold only the stubs of a compiled module.
    return {path: None for path, names in inside.items() if not any(name.endswith((".py", ".pyc")) for name in names)}


def _imports(path: str, package: str) -> Iterator[str]:
    """The dotted names that a file imports, also in the usual branch of a test that cannot be decided."""
    from .branches import as_usual  # only damage gives cause for it

    source = b"\n" + (files.read_bytes(path) or b"") if path.endswith(".py") else b""
    return (name for name, _, _ in imported_names(as_usual(source), package))
