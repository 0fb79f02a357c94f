"""An interpreter that is described from its files is the one that would have answered."""

import os
import sys

import pytest

from envcheck.model.text import InputError
from envcheck.probes import environment
from envcheck.probes.python import installation, interpreter
from tests.support import tree
from tests.support.envs import Env


@pytest.mark.parametrize("system_site", [False, True])
def test_a_venv_is_described_as_when_it_is_asked(tmp_path, system_site):
    env = Env(tmp_path, system_site)
    env.torch()
    read, asked = environment.Survey(installation.read(str(env.python)), env.variables(), "", 0).finish(), env.probe()
    assert read.frameworks == asked.frameworks
    assert read.python._replace(path=()) == asked.python._replace(path=())
    assert [p for p in read.python.path if "-packages" in p] == [p for p in asked.python.path if "-packages" in p]


@pytest.mark.parametrize("python", [os.path.realpath(sys.executable), "/usr/bin/python3"])
def test_an_installation_is_described_as_when_it_is_asked(python):
    python = python if os.path.exists(python) else os.path.realpath(sys.executable)
    read, asked = installation.read(python), interpreter.ask(python, {}, "/", 30)
    assert (read.base, read.stdlib, read.suffixes) == (asked.base, asked.stdlib, asked.suffixes)
    assert asked.version.startswith(read.version)
    assert not read.sites or set(filter(os.path.isdir, read.sites)) == set(filter(os.path.isdir, asked.sites))


def test_a_copied_program_is_known_by_the_record_of_its_venv(tmp_path):
    files = {"env/bin/python": "ELF", "env/pyvenv.cfg": f"home = {tmp_path}/base/bin\r\nversion = 3.9.7\r\n"}
    tree.write(tmp_path, {**files, "env/lib/python3.9/site-packages/x": "", "base/lib/python3.9/os.py": ""})
    read = installation.read(f"{tmp_path}/env/bin/python")
    assert (read.version, read.base) == ("3.9.7", f"{tmp_path}/base")
    assert read.suffixes[0].startswith(".cpython-39-")


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("gone/python3.8", "which is gone"),
        ("usr/bin/python3.10", "now python3.10, for which"),
        ("empty/python3.8", "not a working Python"),
    ],
)
def test_a_venv_that_an_upgrade_has_broken_is_refused(tmp_path, target, said):
    tree.write(tmp_path, {"usr/bin/python3.10": "ELF", "empty/python3.8": "", "env/pyvenv.cfg": "version = 3.8.10"})
    tree.write(tmp_path, {"env/lib/python3.8/site-packages/x": ""})
    tree.link(tmp_path / "env/bin/python", tmp_path / target)
    with pytest.raises(InputError) as refusal:
        installation.read(f"{tmp_path}/env/bin/python")
    assert said in str(refusal.value.message)


@pytest.mark.parametrize("name", ["pyvenv.cfg", "lib", "bin/python"])
def test_what_cannot_be_read_does_not_pass_for_an_empty_environment(tmp_path, name):
    env = Env(tmp_path)
    (env.prefix / name).rename(tmp_path / "away")
    (env.prefix / name).symlink_to(env.prefix / name)
    with pytest.raises(InputError, match="cannot be read"):
        installation.read(str(env.python))
