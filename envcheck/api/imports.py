"""``--script``, and the libraries of ``--deep``: add to a Snapshot what happens when they are really imported."""

from __future__ import annotations

import os
import re
from typing import Any, Callable, Iterator

from ..matrix import bounds, breakages, imports
from ..matrix import packages as known
from ..model.gap import Gap
from ..model.package import MODULE, NAME, Package
from ..model.snapshot import Intent, Snapshot
from ..model.symptom import Symptom
from ..model.text import InputError, Text, text
from ..model.trial import HOME, LATER, MAYBE, OFFLINE, OWN, PASSED, SURE, Import, Script
from ..model.version import canonical
from ..probes.deep import imports as probe
from ..probes.deep.culprits import Culprits
from ..probes.deep.imports import FAILED, Reading, Use
from ..probes.deep.launcher import Launcher, Step
from ..probes.python.imports import main_module
from ..probes.scratch import scratch_folder
from ..rules import scope
from ..rules.machine import devices
from .gather import gather

PATIENCE = 12  # a step gets this many times the driver's time limit: a first import from a network disk is slow
_REACHES = (SURE, LATER, MAYBE)
_MISMATCHES = {"ImportError", "AttributeError", "TypeError"}  # no lack of a network ends in one of these

Progress = Callable[[Text], None]

_SWITCHES = frozenset(("backend", "disable"))  # with one of these keywords, torch.compile may compile nothing


def check_script(
    path: str, python: str | None, timeout: float, progress: Progress | None, several: bool
) -> tuple[Snapshot, Intent]:
    """This machine as the script will see it, with its imports, and the Intent that narrows the check to them."""
    cells, path = probe.cells_of(path), os.path.abspath(path)
    snapshot = gather(python, timeout, first=os.path.dirname(os.path.realpath(path)), several=several)
    if not os.path.isfile(snapshot.environment.python.executable):
        raise InputError(text("--script needs an interpreter to run, and this environment has none."))
    try:
        with scratch_folder() as folder:
            launcher = Launcher(snapshot, folder, PATIENCE * timeout)
            reading = probe.read(launcher, path, cells, snapshot)
            gaps = list(_unread(reading, path, snapshot))
            tried = probe.perform(launcher, reading, path, snapshot, _announcer(progress))
            further = probe.behind(launcher, tried, path, snapshot)
    except OSError as error:
        raise InputError(text("--script could not run the imports: {reason}", reason=error)) from None
    culprits = Culprits(snapshot.environment)
    found = [_import(use, step, culprits, reading, folder, path) for use, step in tried]
    script = _script(path, reading, list(zip(tried, found)), culprits)._replace(had_gpu=bool(devices.gpus(snapshot)))
    kept = [each for (use, _), each in zip(tried, found) if each.outcome in FAILED or not use["standard"]]
    behind = (_import(use, step, culprits, reading, folder, path) for use, step in further)
    # A stand-in gives nothing to an ``import *``, so the package that took one may only seem to lack a name.
    stood_in = {"", *(each.holder for each in kept if each.is_absent)}
    kept += [each._replace(is_behind=True) for each in behind if each.provider not in stood_in and not each.excuse]
    passed = {module for _, step in tried if step.outcome == PASSED for module in step.facts.get("loaded", ())}
    snapshot = _without_disproved(_with_imports(snapshot, kept, gaps, culprits), passed, culprits)
    # The script itself is among the names, so that one without libraries narrows the check to none.
    names = dict.fromkeys(map(canonical, ("__main__", *script.modules, *script.loaded)))
    return snapshot._replace(moment=snapshot.moment._replace(script=script)), Intent(only=tuple(names))


def try_libraries(snapshot: Snapshot, intent: Intent, timeout: float, progress: Progress | None) -> Snapshot:
    """Import the installed libraries that the tables know, other than those that --deep has tried."""
    if not os.path.isfile(snapshot.environment.python.executable):
        return snapshot
    culprits = Culprits(snapshot.environment)
    reading = Reading(list(_ordinary_uses(snapshot, intent, culprits)))
    if not reading.uses:
        return snapshot
    try:
        with scratch_folder() as folder:
            launcher = Launcher(snapshot, folder, PATIENCE * timeout)
            tried = probe.perform(launcher, reading, "", snapshot, _announcer(progress))
    except OSError as error:
        gap = Gap("--deep", text("--deep could not start: {reason}", reason=error))
        return _with_imports(snapshot, [], [gap], culprits)
    found = [_import(use, step, culprits, reading, folder, "") for use, step in tried]
    return _with_imports(snapshot, found, [], culprits)


def _ordinary_uses(snapshot: Snapshot, intent: Intent, culprits: Culprits) -> Iterator[Use]:
    """Each library's own import, and the statements that the table of bounds takes for its ordinary use."""
    environment, in_use = snapshot.environment, scope.in_use(snapshot, intent)
    done = {trial.subject for trial in snapshot.moment.trials} | {f.name for f in environment.frameworks}
    for package in environment.distributions:
        distribution = culprits.distribution(package.name)
        if not distribution or not in_use(package.name):
            continue
        module = main_module(distribution) if bounds.lists(package.name) or imports.concern(package.name) else ""
        if module and module not in done:
            yield probe.use_of(module)
            rows = bounds.of(package.name, package.version, environment.python.version)
            for entry in sorted({row.entry for row in rows if row.ordinary and not row.under}):
                match = re.fullmatch(r"from ([\w.]+) import (\w+)|import ([\w.]+)", entry)
                if match and match.group(3) != module:
                    yield probe.use_of(match.group(1) or match.group(3), match.group(2) or "")


def _announcer(progress: Progress | None) -> Callable[[Use], None]:
    seen = set()

    def announce(use: Use) -> None:
        if progress and not use["standard"] and _top(use) not in seen:
            seen.add(_top(use))
            progress(text("Importing {name} ...", name=_top(use)))

    return announce


def _top(use: Use) -> str:
    return str(use["module"].partition(".")[0])


def _name(use: Use) -> str:
    return ".".join([use["module"], *use["names"]])


def _place(at: list[Any], script: str) -> str:
    """train.py:3, or train.ipynb[2]:3 for the third line of the second cell."""
    path, cell, line = at
    return f"{os.path.relpath(path, os.path.dirname(script))}{f'[{cell}]' if cell else ''}:{line}"


def _unread(reading: Reading, script: str, snapshot: Snapshot) -> Iterator[Gap]:
    for at, reason in reading.unread:
        python, place = snapshot.environment.python.version, _place(at, script)
        message = text("Python {version} cannot read {place}: {reason}", version=python, place=place, reason=reason)
        if at[:2] == [script, ""]:
            raise InputError(message)
        yield Gap(place, message)
    if reading.is_cut_short:
        yield Gap("--script", text("The script's own modules are too many or too large: only some were read."))


def _import(use: Use, step: Step, culprits: Culprits, reading: Reading, scratch: str, script: str) -> Import:
    found = Import(_name(use), _place(use["at"], script) if script else "", _REACHES[use["reach"]], step.outcome)
    if step.outcome not in FAILED:
        return found
    said = step.facts.get("error") or step.output  # what an import prints before it raises may be about anything
    found = found._replace(detail=step.detail, last_words=step.last_words, symptoms=symptoms_in(said))
    found = culprits.trace(found, step)
    missing = found.missing
    provided = any((missing + ".").startswith(name.rstrip("*").rstrip(".") + ".") for name in reading.patched)
    if missing and (provided or missing.partition(".")[0] in reading.local):
        return found._replace(excuse=OWN)
    if found.is_absent and use.get("elsewhere") and not (found.holder or found.provider):
        return found._replace(excuse=OWN)
    if step.facts.get("offline") and _MISMATCHES.isdisjoint(step.facts["classes"]):
        return found._replace(excuse=OFFLINE)
    is_at_home = os.path.basename(scratch) in step.facts.get("error", "")
    return found._replace(excuse=HOME) if is_at_home else found


def symptoms_in(output: str) -> tuple[Symptom, ...]:
    if not output.strip():
        return ()
    from ..logs import symptoms

    return symptoms.read(output)


def _script(path: str, reading: Reading, tried: list[tuple[tuple[Use, Step], Import]], culprits: Culprits) -> Script:
    """What fails under a guard is no part of the run, so that a finding from the files does not make it an error."""
    modules = set(reading.local)
    loaded: set[str] = set()
    for (use, step), found in tried:
        stops = found.outcome in FAILED and found.reach == SURE and found.excuse != OWN
        if not use["standard"] and (found.outcome == PASSED or stops):
            modules.add(_top(use))
            loaded.update(map(culprits.owner, [use["module"], *step.facts.get("loaded", ())]))
            loaded.update((*found.through, found.provider))
    called = [use for use in reading.uses if use.get("called")]
    plain = (use for use in called if _SWITCHES.isdisjoint(use.get("keywords", ())))
    sure = {_name(use) for use in plain if not use["reach"] and not use["guards"]}
    possible = set(map(_name, called)) - sure
    script = Script(
        path, tuple(sorted(modules)), tuple(sorted(loaded - {""})), tuple(sorted(sure)), tuple(sorted(possible))
    )
    if not any(found.outcome in FAILED for _, found in tried):
        return script
    taken = {_name(use) for use in reading.uses if not (use["reach"] or use["guards"] or use["standard"])}
    return script._replace(names=tuple(sorted(name for name in taken if "." in name and bounds.provider_of(name))))


def _with_imports(snapshot: Snapshot, found: list[Import], gaps: list[Gap], culprits: Culprits) -> Snapshot:
    failed = [each for each in found if each.outcome in FAILED]
    tops = dict.fromkeys(each.name.partition(".")[0] for each in found if each.outcome == PASSED)
    environment = culprits.recorded(snapshot.environment, failed) if failed else snapshot.environment
    environment = environment._replace(gaps=(*environment.gaps, *gaps))
    moment = snapshot.moment._replace(imports=(*snapshot.moment.imports, *map(Import, tops), *failed))
    return snapshot._replace(environment=environment, moment=moment)


def _without_disproved(snapshot: Snapshot, imported: set[str], culprits: Culprits) -> Snapshot:
    """A package that did import lacks no name for that, whatever its files or a table say.

    Nor does a part that cannot be loaded matter, where no import failed in that package.
    """
    environment = snapshot.environment
    failing = {name for each in snapshot.moment.imports for name in (each.holder, *each.through)}

    def cleared(package: Package) -> Package:
        distribution = culprits.distribution(package.name)
        module = main_module(distribution) if distribution else ""
        module = module or known.folder_of(package.name)  # the files of a framework are not listed
        if module not in imported:
            return package
        whole = ("", f"import {module}")
        needs = tuple(need for need in package.needs if need.kind not in (NAME, MODULE) or need.entry not in whole)
        if package.name not in failing and not bounds.lists(package.name):  # the script does without those modules
            needs = tuple(need._replace(ordinary=False) if need.entry else need for need in needs)
        rows = [row for row in violated if row.package == package.name and row.entry in whole]
        unused = {row.package + row.specifier: row.error for row in breakages.of(package) if row.lazy}
        unused = {} if package.name in failing else unused
        limits = tuple(limit for limit in package.limits if limit not in unused)
        mended = (*package.mended, *(row.error for row in rows), *unused.values())
        return package._replace(needs=needs, limits=limits, mended=mended)

    violated = bounds.violated(culprits.versions, environment.python.version)
    packages, others = (tuple(map(cleared, each)) for each in (environment.packages, environment.others))
    return snapshot._replace(environment=environment._replace(packages=packages, others=others))
