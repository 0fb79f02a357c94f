"""Can each library be imported beside the others?"""

from __future__ import annotations

from collections.abc import Iterator

from ...matrix import bounds, history, imports, system_libraries
from ...matrix import packages as known
from ...model.finding import CERTAIN, ERROR, LIKELY, WARNING, Evidence, Finding
from ...model.framework import CUDA
from ...model.package import BUILT, CUDA_LIBRARY, LIBRARY, MODULE, NAME, NUMPY, PROTOBUF, PYTHON, VERSION, Need, Package
from ...model.snapshot import Intent, Snapshot
from ...model.specifier import declared, satisfies
from ...model.text import Text, text, verbatim
from ...model.version import minor, numbers
from .. import scope
from ..base import Outcome, Page, Passed, file_name
from ..machine import devices
from . import versions

API, SYSTEM = "package-api-mismatch", "system-library-missing"
KIND = "import"  # of every finding here
CODES = {
    VERSION: versions.CODE,
    PROTOBUF: versions.CODE,
    PYTHON: versions.CODE,
    NAME: API,
    MODULE: API,
    NUMPY: "extension-abi-mismatch",
    BUILT: "extension-abi-mismatch",
    CUDA_LIBRARY: "extension-cuda-mismatch",
    LIBRARY: SYSTEM,
}
_PURE_PROTOBUF = "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"

PAGES = (
    Page(
        API,
        text("A package uses a module or a name that the installed version of another does not have."),
        (
            text(
                "Libraries rarely cap their neighbours, so an installer pairs an old release with a new one that has "
                "dropped a name, or the reverse. The boundaries come from a table that was confirmed by real imports, "
                "and from the import statements in the package's own files."
            ),
            text(
                "It is an error where the package's ordinary use fails, and a warning where only a part does. The "
                "fix moves as few packages as it can, and keeps the framework."
            ),
        ),
    ),
    Page(
        SYSTEM,
        text("A package needs a library of the system that is not installed."),
        (
            text(
                "Wheels leave some libraries to the system, such as libGL for OpenCV and libgomp for Paddle, and slim "
                "images lack them. Install the distribution's package, or conda's where you have no root."
            ),
        ),
    ),
)


def installed(snapshot: Snapshot) -> dict[str, Package]:
    """Every recorded distribution by name, with a framework that a log names and does not list."""
    environment = snapshot.environment
    found = {package.name: package for package in environment.others}
    found.update(scope.Installed(environment).by_name)
    found.update((p.name, p) for p in environment.packages if p.name not in found and known.is_vendor(p.name))
    return found


def requirements(package: Package, snapshot: Snapshot) -> dict[str, str]:
    """What a release declares: from its metadata, or from the history where only its version is known."""
    python = snapshot.environment.python.version
    if package.location or package.requires:
        return declared(package.requires, python, snapshot.machine.system.os, snapshot.machine.system.cpu)
    release = history.release(package.name, package.version, python)
    return release.requires if release else {}


def needs_of(package: Package, present: dict[str, Package], snapshot: Snapshot) -> Iterator[Need]:
    """All that a release needs of other distributions beyond what it declares, met or not."""
    yield from _own_needs(package, present, snapshot)
    for bound in bounds.of(package.name, package.version, snapshot.environment.python.version):
        if bound.error not in package.mended and all(name in present for name in bound.under):
            yield _mined(bound)


def unmet(snapshot: Snapshot) -> Iterator[tuple[Package, Need]]:
    """Each need that the environment does not meet, with the package that has it."""
    present = installed(snapshot)
    for package in present.values():
        if package.needs or imports.concern(package.name):
            for need in _own_needs(package, present, snapshot):
                provider = present.get(need.provider)
                if not satisfies(provider.version, need.specifier) if provider else need.kind == MODULE:
                    yield package, need
            yield from ((package, need) for need in package.needs if _stands_alone(need, package, snapshot))
            yield from ((package, need) for need in _cuda_library(package, snapshot))
    named = {name: package.version for name, package in present.items()}
    for bound in bounds.violated(named, snapshot.environment.python.version):
        if bound.error not in present[bound.package].mended:
            yield present[bound.package], _mined(bound)


def _stands_alone(need: Need, package: Package, snapshot: Snapshot) -> bool:
    """Whether it names no distribution. For a module that no table knows, the failure of a real import says more."""
    if need.kind == MODULE and not need.provider:
        return not any(each.holder == package.name for each in snapshot.moment.imports)
    return need.kind in (LIBRARY, PYTHON)


def _mined(bound: bounds.Bound) -> Need:
    source = bound.marker[0] if bound.marker else ""
    told = bound.provider, bound.needs, bound.name, source, bound.error
    return Need(NAME, *told, bound.ordinary, bound.confirmed, bound.entry)


def _own_needs(package: Package, present: dict[str, Package], snapshot: Snapshot) -> Iterator[Need]:
    stated = {need.provider: need for need in package.needs if need.kind == VERSION}
    for check in imports.checks(package.name, package.version):
        provider = present.get(check.package)
        if not provider or (check.under and present.keys().isdisjoint(check.under)):
            continue
        if check.package in stated:
            specifier, source = stated[check.package].specifier, stated[check.package].source
        else:
            specifier, source = check.needs or _enforced(check, package, snapshot), check.source
        if specifier and not (check.ignores and satisfies(provider.version, check.ignores)):
            error = check.error.format(needs=specifier, found=provider.version)
            # Where the compiled files are at hand, their symbols tell whether they load.
            kind, sure = (BUILT, not package.location) if check.built else (VERSION, True)
            yield Need(kind, check.package, specifier, "", source, error, confirmed=sure, entry=check.entry)
    lifted = snapshot.moment.variables.get(_PURE_PROTOBUF) == "python"
    for need in package.needs:
        is_own = need.kind != VERSION or need.error  # and not only in the place of a row
        if need.provider and is_own and not (lifted and need.kind == PROTOBUF and "<" in need.specifier):
            yield need


def _enforced(check: imports.Check, package: Package, snapshot: Snapshot) -> str:
    """The part of its declared range that the package checks."""
    if not check.declared or check.only_stated:
        return ""
    clauses = requirements(package, snapshot).get(check.package, "").split(",")
    kept = [clause for clause in clauses if check.declared == "all" or clause.startswith(">")]
    if check.precision:  # it compares only so many numbers, so a patch release passes
        lowest = (".".join(map(str, numbers(clause[2:])[: check.precision])) for clause in kept if clause[:2] == ">=")
        kept = [">=" + bound for bound in lowest] + [clause for clause in kept if clause.startswith("<")]
    return ",".join(kept)


def _cuda_library(package: Package, snapshot: Snapshot) -> Iterator[Need]:
    torch = snapshot.environment.framework("torch")
    if not torch or torch.backend != CUDA or not known.per_cuda_library(package.name):
        return
    seen = next((need for need in package.needs if need.kind == CUDA_LIBRARY and need.specifier == torch.cuda), None)
    lacks = bool(seen.name) if seen else imports.has_cuda_library(package.name, package.version, torch.cuda) is False
    if lacks:
        chosen = snapshot.moment.variables.get(known.cuda_variable(package.name))
        library = str(known.per_cuda_library(package.name)).format(cuda=chosen or torch.cuda.replace(".", ""))
        source = seen.source if seen else ""
        yield Need(CUDA_LIBRARY, "", torch.cuda, library, source, confirmed=package.installer != "conda")


def library_imports(snapshot: Snapshot, intent: Intent) -> Iterator[Outcome]:
    present, in_use = installed(snapshot), scope.in_use(snapshot, intent)
    broken: dict[tuple[str, str], list[Need]] = {}
    for package, need in unmet(snapshot):
        if in_use(package.name) and (need.kind != CUDA_LIBRARY or devices.gpu_in_play(snapshot, intent)):
            broken.setdefault((package.name, CODES[need.kind]), []).append(need)
    for (name, _), needs in broken.items():
        yield _finding(present[name], sorted(needs, key=lambda need: not _is_fatal(need)), present)
    yield from (Passed(API, name) for name, p in present.items() if p.version and bounds.covers(name) and in_use(name))


def is_library_fault(finding: Finding, snapshot: Snapshot) -> bool:
    """Whether a finding says that a library, as opposed to a framework or its extension, cannot be imported."""
    environment = snapshot.environment
    if finding.kind not in (KIND, "breakage", "numpy") or scope.frameworks_of(finding.subject, environment):
        return False
    return finding.kind == KIND or not environment.extension(finding.subject)


def has_no_boundary(need: Need) -> bool:
    """Whether only the installed release is known to lack the name."""
    return need.kind == NAME and need.specifier.startswith("!=") and "," not in need.specifier


def _is_fatal(need: Need) -> bool:
    return need.ordinary and need.confirmed


def _finding(package: Package, needs: list[Need], present: dict[str, Package]) -> Finding:
    """The first need speaks for the rest, and one for each further provider is evidence."""
    need, holder = needs[0], f"{package.name} {package.version}".strip()
    further = {n.provider or n.name: n for n in reversed(needs) if _is_fatal(n) == _is_fatal(need)}
    del further[need.provider or need.name]
    evidence = [Evidence(_reason(holder, need), need.source)]
    evidence += [Evidence(_headline(holder, other, present), other.source) for other in list(further.values())[::-1]]
    names = (package.name, known.folder_of(package.name))
    causes = [(code, name) for code in ("package-duplicate", versions.CODE, CODES[NUMPY]) for name in names]
    if need.provider:
        causes.append(("package-duplicate", known.folder_of(need.provider)))
    return Finding(
        CODES[need.kind],
        ERROR if _is_fatal(need) else WARNING,
        package.name,
        _headline(holder, need, present),
        confidence=CERTAIN if _is_fatal(need) and need.kind != BUILT else LIKELY,
        symptom=_symptom(package.name, need),
        evidence=tuple(evidence),
        kind=KIND,
        caused_by=tuple(cause for cause in dict.fromkeys(causes) if cause != (CODES[need.kind], package.name)),
    )


def _headline(holder: str, need: Need, present: dict[str, Package]) -> Text:
    provider, requirement = present.get(need.provider), need.provider + need.specifier or need.name
    if need.kind == CUDA_LIBRARY:
        return text("{holder} has no library for torch's CUDA {cuda}", holder=holder, cuda=need.specifier)
    if need.kind == LIBRARY:
        return text("{holder} needs the system library {name}, which is not installed", holder=holder, name=need.name)
    if need.kind == PYTHON:
        return text("{holder} cannot be imported under this Python", holder=holder)
    if not provider:
        return text("{holder} needs {requirement}, which is not installed", holder=holder, requirement=requirement)
    other = f"{provider.name} {provider.version}"
    if has_no_boundary(need):
        return text("{holder} uses {name}, which {other} does not have", holder=holder, name=need.name, other=other)
    return text(
        "{holder} needs {requirement}, and {other} is installed", holder=holder, requirement=requirement, other=other
    )


def _reason(holder: str, need: Need) -> Text:
    file, requirement = file_name(need.source), need.provider + need.specifier
    if need.kind in (NAME, MODULE):
        return text("{holder} uses {name}", holder=holder, name=need.name)
    if need.kind == PYTHON:
        return text("{file} uses {name}, which needs Python{needs}", file=file, name=need.name, needs=need.specifier)
    if need.kind == NUMPY:
        return text("{file} was compiled for {requirement}", file=file, requirement=requirement)
    if need.kind == PROTOBUF:
        return text("{file} was generated for {requirement}", file=file, requirement=requirement)
    if need.kind == CUDA_LIBRARY:
        return text("{holder} looks for {name}, and does not have it", holder=holder, name=need.name)
    if need.kind == LIBRARY:
        apt, dnf, _ = system_libraries.packages_for(need.name) or ("?", "?", "")
        return text("{name} is in the package {apt} (apt) or {dnf} (dnf)", name=need.name, apt=apt, dnf=dnf)
    if need.kind == BUILT:
        return text("{holder} was built for {requirement}", holder=holder, requirement=requirement)
    return text("{holder} accepts only {requirement}", holder=holder, requirement=requirement)


def _symptom(name: str, need: Need) -> Text:
    if need.kind == CUDA_LIBRARY:
        return text(
            "{name} says that its binary for CUDA {cuda} was not found, and its GPU functions fail.",
            name=name,
            cuda=minor(need.specifier),
        )
    if need.entry and not need.ordinary:
        return text("'{statement}' stops with {error}", statement=need.entry, error=need.error)
    return verbatim(need.error)


RULES = (library_imports,)
