"""The Snapshot of this machine."""

from __future__ import annotations

import os
from collections.abc import Mapping
from importlib import import_module

from ..model.machine import Machine
from ..model.moment import NCCL_SETTINGS
from ..model.snapshot import Snapshot
from ..probes import environment
from ..probes.machine import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..probes.machine.gpus import Query

_NEEDED_NEXT = (".judge", "..rules.manual", "..render.terminal", "..probes.toolchain.jit")


def gather(
    python: str | None,
    timeout: float,
    ask_driver: bool = True,
    first: str | None = None,
    variables: Mapping[str, str] | None = None,
    several: bool = False,
) -> Snapshot:
    """``first`` heads the program's sys.path, and it gets these ``variables``; by default, our folder and variables.

    ``several`` is for a job on several GPUs or machines.
    """
    variables, folder = dict(os.environ if variables is None else variables), _current_folder()
    survey, query = environment.start(python, variables, folder, timeout, first or ""), None
    try:
        query = _ask_driver(variables, timeout, several) if ask_driver else None
        for name in _NEEDED_NEXT if survey.is_forked else ():  # the hook and the API may never need them
            import_module(name, __package__)
        survey.work()
        snapshot = _surroundings(query, variables, folder)
        return with_network(snapshot._replace(environment=survey.finish()), variables, several)
    finally:
        survey.abandon()
        if query:
            query.abandon()


def with_network(snapshot: Snapshot, variables: Mapping[str, str], several: bool = False) -> Snapshot:
    """Only where NCCL will use it."""
    wanted = several or any(name in variables for name in NCCL_SETTINGS)
    if wanted and snapshot.machine.gpus and snapshot.machine.system.os == "linux":
        from ..probes.machine import network

        found = network.probe(snapshot.environment, variables)
        return snapshot._replace(moment=snapshot.moment._replace(network=found))
    return snapshot


def gather_machine(timeout: float, variables: Mapping[str, str]) -> Snapshot:
    """For a program that is not Python."""
    return _surroundings(_ask_driver(variables, timeout), variables, _current_folder())


def _ask_driver(variables: Mapping[str, str], timeout: float, peers: bool = False) -> Query:
    from ..probes.machine import gpus  # loaded once the fork is at work

    return gpus.start(variables, timeout, peers=peers)


def _surroundings(query: Query | None, variables: Mapping[str, str], folder: str) -> Snapshot:
    now = system.moment(variables, folder)
    if query is None:
        return Snapshot(Machine(system.probe(variables)), moment=now)
    found = query.finish()
    states = query.states
    if any(state.holders or state.slices for state in states):
        from ..probes.machine.owners import attribute

        states = attribute(states, variables, contained=bool(found.system.container or found.system.wsl))
    if found.gpus:
        now = now._replace(gpus=states, host=system.host_memory())
    return Snapshot(found, moment=now)


def with_distribution(snapshot: Snapshot) -> Snapshot:
    return snapshot._replace(
        machine=snapshot.machine._replace(system=system.with_distribution(snapshot.machine.system))
    )


def _current_folder() -> str:
    try:
        return os.getcwd()
    except OSError:  # it has been deleted
        return ""
