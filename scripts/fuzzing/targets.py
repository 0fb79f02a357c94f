"""What is fuzzed. A reader may refuse an input; any other exception, or taking long, is a failure."""

from __future__ import annotations

import io
import json
import re
import signal
import traceback
import warnings
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Callable, Iterable, NamedTuple, Sequence
from unittest import mock

from envcheck.api import check, explain, inspect, plan, settings
from envcheck.api.judge import judge
from envcheck.binary import decompress, pe_symbols, read, symbols
from envcheck.binary.errors import BinaryError
from envcheck.binary.source import Source
from envcheck.model import saved
from envcheck.model.moment import NCCL_SETTINGS, Port
from envcheck.model.report import Report
from envcheck.model.snapshot import Intent, Snapshot
from envcheck.model.text import InputError
from envcheck.probes import environment
from envcheck.probes.deep.child import reader as script_reader
from envcheck.probes.inputs import commands, notebook, project, toml
from envcheck.probes.inputs import line as requirement_line
from envcheck.probes.inputs.requirements import Reader
from envcheck.probes.machine import network
from envcheck.probes.python import discovery, installation, interpreter, outdated
from envcheck.probes.python.branches import Branches
from envcheck.probes.python.imports import Tracer
from envcheck.render import as_json, binaries, explanation, markdown, terminal
from envcheck.render import plan as plan_sections
from envcheck.render.style import Style

from . import mutations, starts

SECONDS = 3  # of processor time, for one input
_CAUGHT = re.compile(r"envcheck failed")  # how a report words an exception that cost it one part


class Target(NamedTuple):
    run: Callable[[bytes, Path], None]  # with a scratch folder of its own
    starts: Callable[[], list[bytes]]
    mutate: Callable[[bytes, Random], bytes]


class Failure(NamedTuple):
    name: str  # the same for every input that fails in the same place
    trace: str


class TooSlow(BaseException):
    """No Exception, which the product would catch."""


def failure_of(target: Target, data: bytes, scratch: Path, seconds: float = SECONDS) -> Failure | None:
    def too_slow(*_: object) -> None:
        raise TooSlow

    earlier = signal.signal(signal.SIGPROF, too_slow)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        with suppress(BinaryError, InputError):
            target.run(data, scratch)
    except (Exception, TooSlow) as error:
        ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "/envcheck/" in frame.filename]
        place = f"{Path(ours[-1].filename).stem}-{ours[-1].name}" if ours else re.sub(r"\d+", "", str(error))[:70]
        return Failure(re.sub(r"\W+", "-", f"{type(error).__name__}-{place}"), traceback.format_exc())
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
    return None


def _image(data: bytes, _: Path) -> None:
    source = Source(io.BytesIO(data))
    read.record(source, read.image_of(source), "a.so", complete=True)


def _pe(data: bytes, scratch: Path) -> None:
    with suppress(BinaryError):
        _image(data, scratch)
    with suppress(BinaryError):
        pe_symbols.imported(Source(io.BytesIO(data)))
    pe_symbols.exported(Source(io.BytesIO(data)), ["a", "z"])


def _fatbin(data: bytes, scratch: Path) -> None:
    _image(starts.support("elf").build(fatbin=data), scratch)


def _decompress(data: bytes, _: Path) -> None:
    for limit in (24, 1 << 17):
        assert len(decompress.lz4(data, limit)) <= limit >= len(decompress.zstd(data, limit)), "more than was asked for"


def _symbols(data: bytes, _: Path) -> None:
    source = Source(io.BytesIO(data))
    for question in (symbols.undefined, symbols.version_needs, symbols.version_definitions):
        with suppress(BinaryError):
            question(source)
    symbols.defined(source, ["a", "z"])


def _wheel(data: bytes, scratch: Path) -> None:
    (scratch / "ops.whl").write_bytes(data)
    with mock.patch.object(inspect, "gather", return_value=starts.support("snapshots").founding_case()):
        report = inspect.inspect(scratch / "ops.whl")
    _show(report, binaries.SECTIONS)


def _package_source(data: bytes, scratch: Path) -> None:
    (scratch / "aged.py").write_bytes(data)
    tracer = Tracer(str(scratch), (), lambda own: Branches(own, (3, 11)))
    list(outdated.refused(tracer.trace("aged", 1, closely=True), "3.11"))


def _metadata(data: bytes, scratch: Path) -> None:
    site = scratch / "lib" / "python" / "site-packages"
    if not site.exists():
        fixed = {"ops/__init__.py": "", "ops/_C.so": starts.elf_files()[1], "torch/__init__.py": ""}
        starts.support("envs").write(site, fixed)
    _write(site, starts.SITE_FILES, data)
    python = interpreter.running()._replace(base=str(scratch), path=(), sites=(str(site),), running=False)
    with mock.patch.object(interpreter, "ask", return_value=python._replace(executable="", from_files=True)):
        found = environment.probe("python", {"PATH": "", "PYTHONNOUSERSITE": "1"}, str(scratch), 1)
    _show(judge(Snapshot(environment=found), Intent()))


def _home(data: bytes, scratch: Path) -> None:
    """The records by which a sweep finds environments and describes their Pythons."""
    starts.support("envs").write(scratch, {"env/bin/python": "ELF", "env/lib/python3.11/site-packages/a.py": ""})
    _write(scratch, starts.HOME_FILES, data)
    for found in discovery.search(str(scratch), 0, SECONDS).found:
        with suppress(InputError):
            installation.read(found.executable)


def _requirements(data: bytes, scratch: Path) -> None:
    _write(scratch, starts.PROJECT_FILES, data)
    found = project.Project(Reader())
    found.read(str(scratch))
    requirement_line.applicable(found.requirements(), starts.support("snapshots").founding_case())


def _project(data: bytes, scratch: Path) -> None:
    """All the way to a plan, since what a README or a setup.py says goes into commands."""
    _write(scratch, starts.UNLISTED_FILES, data)
    with mock.patch.object(plan, "gather", return_value=starts.support("plans").bare("12.0", "580.95.05")):
        _show(plan.plan([str(scratch)]), plan_sections.SECTIONS)


def _dockerfile(data: bytes, scratch: Path) -> None:
    _write(scratch, starts.DOCKER_FILES, data)
    _show(inspect.inspect(scratch / "Dockerfile", gpu="RTX 5090", driver="570.26"), binaries.SECTIONS)


def _toml(data: bytes, _: Path) -> None:
    with suppress(ValueError):
        toml.parse(data.decode("utf-8", "replace"))


def _commands(data: bytes, _: Path) -> None:
    for words in commands.commands_in(data.decode("utf-8", "replace")):
        commands.parse(words)


def _script(data: bytes, scratch: Path) -> None:
    """The first file is read as a script, and again as the cell of a notebook."""
    _write(scratch, starts.SCRIPT_FILES, data)
    path, source = str(scratch / "train.py"), data.partition(starts.SEPARATOR)[0].decode("utf-8", "replace")
    for cells in (None, notebook.cells(json.dumps({"cells": [{"cell_type": "code", "source": source}]}), path)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            json.dumps(script_reader.read(path, cells, [str(scratch)], ""))
    notebook.cells(data.rpartition(starts.SEPARATOR)[2].decode("utf-8", "replace"), path)


def _settings(data: bytes, scratch: Path) -> None:
    (scratch / settings.FILE).write_bytes(data)
    settings.load({}, str(scratch))


def _variables(data: bytes, scratch: Path) -> None:
    """One value in every variable whose grammar a rule knows, and in NCCL's settings file."""
    value, cards = data.decode("utf-8", "surrogateescape").replace("\0", ""), starts.support("cards")
    (scratch / ".nccl.conf").write_bytes(data)
    variables = dict.fromkeys((*starts.VARIABLES, *NCCL_SETTINGS), value)
    jax = cards.JAX._replace(lacks_flags=("xla_gone",))
    snapshot = cards.node(cards.idle(), cards.idle(), frameworks=(cards.TORCH, jax), **variables)
    found = network.probe(snapshot.environment, {"HOME": str(scratch), "NCCL_NET_PLUGIN": value})
    found = found._replace(ports=(Port("mlx5_0"),), has_verbs=True)
    _show(judge(snapshot._replace(moment=snapshot.moment._replace(network=found)), Intent(gpus=2)))


def _report(data: bytes, scratch: Path) -> None:
    """Values that no probe gives may cost a rule its answer, which the report then says."""
    path = scratch / "report.json"
    path.write_bytes(data)
    if len(data) % 2:
        report = check.check(saved=path, build=True, need="1GiB")
    else:
        report = check.check(saved=path, machine=path)
    _show(report, excused=True)


def _log(data: bytes, scratch: Path) -> None:
    (scratch / "log.txt").write_bytes(data)
    _show(explain.explain(scratch / "log.txt"), explanation.SECTIONS)


def _write(folder: Path, names: Iterable[str], data: bytes) -> None:
    contents = iter(data.split(starts.SEPARATOR))
    starts.support("envs").write(folder, {name: next(contents, b"") for name in names})


def _show(report: Report, sections: Sequence[terminal.Section] = terminal.SECTIONS, excused: bool = False) -> None:
    style = Style()
    for shown in (terminal.render(report, style, sections), markdown.render(report, style.say, sections)):
        assert not re.search("[\0-\t\v-\x1f\x7f-\x9f\u202a-\u202e]", shown), "a control character is printed"
    saved.parse(as_json.render(saved.to_json(report)), "")
    for gap in () if excused else report.not_checked:
        assert not _CAUGHT.search(gap.reason.template), f"{gap.subject} {gap.reason.fields[-1][1]}"


TARGETS = {
    "elf": Target(_image, starts.elf_files, mutations.in_binary),
    "pe": Target(_pe, starts.pe_files, mutations.in_binary),
    "fatbin": Target(_fatbin, starts.fatbins, mutations.in_binary),
    "decompress": Target(_decompress, starts.compressed, mutations.in_binary),
    "symbols": Target(_symbols, starts.elf_files, mutations.in_binary),
    "wheel": Target(_wheel, starts.wheels, mutations.in_binary),
    "metadata": Target(_metadata, lambda: starts.joined(starts.SITE_FILES), mutations.in_text),
    "package": Target(_package_source, lambda: [starts.PACKAGE_SOURCE], mutations.in_text),
    "home": Target(_home, lambda: starts.joined(starts.HOME_FILES), mutations.in_text),
    "requirements": Target(_requirements, lambda: starts.joined(starts.PROJECT_FILES), mutations.in_text),
    "project": Target(_project, lambda: starts.joined(starts.UNLISTED_FILES), mutations.in_text),
    "dockerfile": Target(_dockerfile, lambda: starts.joined(starts.DOCKER_FILES), mutations.in_text),
    "toml": Target(_toml, lambda: [starts.UNLISTED_FILES["pyproject.toml"].encode()], mutations.in_text),
    "commands": Target(_commands, lambda: [starts.UNLISTED_FILES["README.md"].encode()], mutations.in_text),
    "script": Target(_script, lambda: starts.joined(starts.SCRIPT_FILES), mutations.in_text),
    "settings": Target(_settings, starts.settings, mutations.in_text),
    "variables": Target(_variables, lambda: [v.encode() for v in starts.VARIABLES.values()], mutations.in_text),
    "report": Target(_report, starts.reports, mutations.in_json),
    "log": Target(_log, starts.logs, mutations.in_text),
}
