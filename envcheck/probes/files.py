"""Read files and list folders that may be absent, forbidden, endless or not files at all. Nothing here raises."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Mapping
from itertools import islice

from ..model.encoding import encoding_of
from ..model.gap import Gap
from ..model.text import text

TEXT_LIMIT = 1 << 20  # bytes
_PAGE = 4096
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)

_MOST_NAMES = 30_000  # the current folder may be a data set

COMPILED = (".so", ".pyd", ".dll")

# Budgets in directory entries. Packages and plain folders have one each, so that data cannot crowd out code.
_PACKAGE_BUDGET = 60_000
_PLAIN_BUDGET = 4_000
_PLAIN_LISTING = 300  # a folder with more than this and no __init__.py holds data
_PLAIN_FAN_OUT = 24  # so does one with more subfolders than this and no Python file
_PLAIN_DEPTH = 3  # how many folders in a row may lack Python files

# Passed over unless they are packages.
_LEFTOVERS = ("__pycache__", "build", "dist", "node_modules", "include")
_DATA = ("data", "dataset", "datasets", "images", "checkpoints", "weights")
_RESULTS = ("logs", "output", "outputs", "results", "runs", "wandb", "work_dirs")
_NOT_CODE = frozenset(_LEFTOVERS + _DATA + _RESULTS)
_FOREIGN = frozenset((".git", "pyvenv.cfg", "conda-meta", "CMakeCache.txt"))  # another checkout, environment or build


def read_bytes(path: str, limit: int = TEXT_LIMIT) -> bytes | None:
    """The first ``limit`` bytes of a regular file."""
    try:
        # Merely opening a device can act on it, and opening a FIFO waits for a writer.
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        if not status.st_size:  # the kernel's own files claim to be empty, and come a page at a time
            with open(path, "rb", buffering=_PAGE) as file:
                return file.read(limit)
        descriptor = os.open(path, _READING)
        try:
            return os.read(descriptor, min(status.st_size, limit))
        finally:
            os.close(descriptor)
    except (OSError, ValueError):
        return None


def read_text(path: str, limit: int = TEXT_LIMIT, encoding: str = "utf-8") -> str | None:
    """The first ``limit`` bytes of a file that a program wrote, with no byte-order mark and with Unix line ends."""
    data = read_bytes(path, limit)
    if data is None:
        return None
    return data.decode(encoding, "replace").lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_user_text(path: str, limit: int = TEXT_LIMIT) -> str | None:
    """Like ``read_text``, for a file that a person saved in any encoding. Too slow for a plain check."""
    data = read_bytes(path, limit)
    return None if data is None else read_text(path, limit, encoding_of(data))


def list_dir(path: str, starts: tuple[str, ...] = ()) -> list[str]:
    """The sorted names in a folder, or those with one of these ``starts``; none when it cannot be listed."""
    try:
        names = os.listdir(path)
    except (OSError, ValueError):
        return []
    return sorted([name for name in names if name.startswith(starts)] if starts else names)


def under(root: str, path: str) -> str:
    """An absolute system path, on a machine whose files start at ``root``."""
    return root.rstrip("/") + path


def is_program(path: str) -> bool:
    return os.path.isfile(path) and os.access(path, os.X_OK)


def path_folders(variables: Mapping[str, str]) -> list[str]:
    """The absolute folders on PATH. An empty or relative entry would mean the current folder, which is not trusted."""
    entries = variables.get("PATH", os.defpath).split(os.pathsep)
    if sys.platform == "win32":
        entries = [entry.strip('"') for entry in entries]
    return list(dict.fromkeys(entry for entry in entries if os.path.isabs(entry)))


def which(name: str, variables: Mapping[str, str]) -> str | None:
    """The program that a name stands for, with links left unresolved. A name with a folder in it is taken as it is."""
    names = [name]
    if sys.platform == "win32" and not name.lower().endswith((".exe", ".bat", ".cmd")):
        names = [name + suffix for suffix in (".exe", ".bat", ".cmd")]
    folders = [""] if os.path.dirname(name) else path_folders(variables)
    candidates = (os.path.join(folder, each) for folder in folders for each in names)
    return next(filter(is_program, candidates), None)


class Folders:
    def __init__(self, gaps: list[Gap]) -> None:
        self.complete = True  # whether nothing that Python could import was out of sight
        self._gaps = gaps
        self._names: dict[str, list[str]] = {}

    def names(self, folder: str) -> list[str]:
        if folder not in self._names:
            self._names[folder] = sorted(self._list(folder))
        return self._names[folder]

    def _list(self, folder: str) -> list[str]:
        try:
            with os.scandir(folder) as entries:
                names = [entry.name for entry in islice(entries, _MOST_NAMES)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self._gaps.append(unreadable(folder, error))
            self.complete = self.complete and not folder.endswith("-packages")
            return []
        if len(names) == _MOST_NAMES:
            reason = text("Only the first {count} entries of {path} were looked at.", count=_MOST_NAMES, path=folder)
            self._gaps.append(Gap(os.path.basename(folder), reason))
            self.complete = self.complete and not folder.endswith("-packages")
        return names


def unreadable(path: str, error: OSError, subject: str = "") -> Gap:
    reason = text("{path} cannot be read: {error}.", path=path, error=error.strerror or type(error).__name__)
    return Gap(subject or os.path.basename(path), reason)


class Walker:
    """One budget, for all the walks under one entry of sys.path."""

    def __init__(self, gaps: list[Gap]) -> None:
        self._gaps = gaps
        self._left = {True: _PACKAGE_BUDGET, False: _PLAIN_BUDGET}
        self._seen: set[tuple[int, int]] = set()

    def compiled_files(self, root: str) -> list[str]:
        found: list[str] = []
        queue = [(root, 0)]
        for folder, barren in queue:
            is_package = os.path.lexists(os.path.join(folder, "__init__.py"))
            if self._left[is_package] <= 0 and is_package:
                reason = text("{path} is too large to search whole for compiled files.", path=os.path.dirname(root))
                self._gaps.append(Gap(os.path.basename(os.path.dirname(root)), reason))
                break
            entries = self._list(folder, is_package, report=is_package or folder != root)
            found += [entry.path for entry in entries if entry.name.endswith(COMPILED)]
            has_code = is_package or any(entry.name.endswith(".py") for entry in entries)
            below = sorted(entry.path for entry in entries if entry.name.isidentifier() and self._is_folder(entry))
            if has_code or (barren + 1 < _PLAIN_DEPTH and len(below) <= _PLAIN_FAN_OUT):
                queue += [(path, 0 if has_code else barren + 1) for path in below]
        return sorted(found)

    def _list(self, folder: str, is_package: bool, report: bool) -> list[os.DirEntry[str]]:
        if not is_package and (self._left[False] <= 0 or os.path.basename(folder) in _NOT_CODE):
            return []
        try:
            status = os.lstat(folder) if not is_package else os.stat(folder)
            if status.st_ino and (status.st_dev, status.st_ino) in self._seen:
                return []
            self._seen.add((status.st_dev, status.st_ino))
            if not is_package and os.path.islink(folder):  # as a rule, a data set on another disk
                return []
            with os.scandir(folder) as listing:
                entries = list(islice(listing, self._left[True] if is_package else _PLAIN_LISTING))
        except OSError as error:
            if report:
                self._gaps.append(unreadable(folder, error))
            return []
        self._left[is_package] -= len(entries) + 1
        if not is_package and (len(entries) == _PLAIN_LISTING or any(entry.name in _FOREIGN for entry in entries)):
            return []
        return entries

    def _is_folder(self, entry: os.DirEntry[str]) -> bool:
        try:
            return entry.is_dir()
        except OSError as error:
            self._gaps.append(unreadable(entry.path, error))
            return False
