"""What a close reading takes in beyond a package's own import: its examples, its command, and other packages."""

import time

import pytest

from envcheck.matrix import history
from tests.support.envs import Env, metadata
from tests.support.libraries import API, findings, found

LOST = "from base import gone\n"


@pytest.fixture
def env(tmp_path):
    """With a library that is behind, so that the chosen packages are read."""
    made = Env(tmp_path)
    made.wheel("click", history.releases("click")[-2].version, {"click/__init__.py": ""})
    made.wheel("base", "2.0", {"base/__init__.py": ""})
    return made


def app(env, parts, readme="", requires=("click", "base"), **info):
    """So many sound modules that one fault is not widespread."""
    files = {"__init__": "def offered(): pass\n", **dict.fromkeys("abcdefgh", ""), **parts}
    info["METADATA"] = metadata("app", "1.0", requires).rstrip("\n") + "\n\n" + readme
    env.wheel("app", "1.0", {f"app/{name}.py": text for name, text in files.items()}, info=info)


@pytest.mark.parametrize(
    ("readme", "source", "severity"),
    [
        ("from app.part import Thing\n", LOST, "error"),
        (">>> import app.part as p\n", LOST, "error"),
        ("- from other import Thing\n+ from app import part\n", LOST, "error"),
        ("import app.a\nimport app.b\nimport app.c\nimport app.d\nimport app.part\n", LOST, "warning"),
        ("import app.part\n", "import an_extra\n" + LOST, ""),
        ("import app.removed\nimport app.a\n", LOST, ""),
        ("Do not import app.part yourself.\n", LOST, ""),
    ],
)
def test_the_first_examples_of_the_readme_are_ordinary_use(env, readme, source, severity):
    app(env, {"part": source}, readme)
    assert found(env) == ([(severity, API, "app")] if severity else [])


@pytest.mark.parametrize(("name", "broken"), [("app", True), ("app-convert", False)])
def test_a_command_of_the_packages_own_name_is_ordinary_use(env, name, broken):
    app(env, {"main": "import pkg_resources\n"}, **{"entry_points.txt": f"[console_scripts]\n{name} = app.main:run\n"})
    assert found(env) == ([("error", API, "app")] if broken else [])


@pytest.mark.parametrize(
    ("start", "source", "said"),
    [
        ("", LOST, "low 1.0 uses base.gone, which base 2.0 does not have"),
        ("", "import Undeclared\n", "low 1.0 needs Undeclared, which is not installed"),
        ("", "import json, _native\n", ""),
        ("import sys\nsys.path.insert(0, HERE)\n", "import Undeclared\n", ""),
        ("import base\nbase.gone = 1\n", LOST, ""),
    ],
)
def test_an_import_is_followed_into_the_packages_that_it_loads(env, start, source, said):
    env.wheel("low", "1.0", {"low/__init__.py": start, "low/part.py": source, "low/other.py": LOST}, ["base"])
    env.wheel("middle", "1.0", {"middle.py": "import low.part\n"}, ["low"])
    app(env, {"__init__": "import low, middle\n"}, requires=["click", "middle"])
    assert [str(f.message) for f in findings(env) if "low" in str(f.message)] == ([said] if said else [])


@pytest.mark.parametrize(("version", "broken"), [("0.20.3", True), ("1.4.0", False)])
def test_a_covered_package_is_followed_where_an_extra_is_of_another_time(env, version, broken):
    files = {"transformers/__init__.py": "", "transformers/part.py": "from accelerate import gone\n"}
    env.wheel("transformers", "4.49.0", files, ['accelerate; extra == "torch"'])
    env.wheel("accelerate", version, {"accelerate/__init__.py": ""})
    app(env, {"__init__": "import transformers.part\n"}, requires=["click", "base", "transformers", "accelerate"])
    assert any("accelerate.gone" in str(f.evidence[0].text) for f in findings(env) if f.evidence) == broken


@pytest.mark.parametrize(("version", "broken"), [("2.0a1", True), ("2.0", False)])
def test_what_a_framework_requires_is_read_beside_a_pre_release(tmp_path, version, broken):
    env = Env(tmp_path)
    env.torch(cuda=None, requires=["algebra"])
    env.wheel("algebra", "1.0", {"algebra.py": "import digits.gone\n"}, ["digits"])
    env.wheel("digits", version, {"digits/__init__.py": "import sys\nsys.modules[__name__].__class__ = Own\n"})
    assert [f.subject for f in findings(env) if f.code == API] == (["algebra"] if broken else [])


@pytest.mark.parametrize(
    ("start", "broken"), [("", True), ("from .kinds import kinds\n", False), ("from .kinds import *\n", False)]
)
def test_a_package_may_give_the_name_of_its_module_to_something_else(env, start, broken):
    env.wheel("wide", "1.0", {"wide/__init__.py": start, "wide/kinds.py": "class kinds(Base): pass\n"})
    app(env, {"__init__": "from wide import kinds\nKIND = kinds.first\n"})
    assert found(env) == ([("error", API, "app")] if broken else [])


@pytest.mark.parametrize(("body", "broken"), [("return gone", True), ("global gone", False)])
def test_a_word_inside_a_function_is_no_name_of_the_module(env, body, broken):
    env.wheel("wide", "1.0", {"wide.py": f"\ndef kept():\n    {body}\n"})
    app(env, {"__init__": "from wide import gone\n"})
    assert found(env) == ([("error", API, "app")] if broken else [])


@pytest.mark.parametrize(("start", "broken"), [("", False), ("from . import part\n", True)])
def test_an_example_may_want_an_extra_through_another_package(env, start, broken):
    env.wheel("low", "1.0", {"low/__init__.py": start, "low/part.py": "import an_extra\n"})
    app(env, {"part": "import low.part\n"}, "import app.part\n", ["click", "low"])
    assert found(env) == ([("error", API, "low")] if broken else [])


@pytest.mark.parametrize(
    "start",
    [
        "sys.path.extend(FOLDERS)",
        "sys.path += FOLDERS",
        "sys.path = FOLDERS + sys.path",
        "sys.path[:0] = FOLDERS",
        "site.addsitedir(FOLDER)",
        "import carrier",
        "import clr",
    ],
)
def test_an_undeclared_module_may_come_from_elsewhere(env, start):
    env.wheel("carrier", "1.0", {"carrier/__init__.py": "sys.path.append(OWN)\n", "carrier/own/Carried.py": ""})
    env.wheel("pythonnet", "3.0", {"clr.py": ""})
    app(env, {"__init__": start + "\nimport Carried\n"})
    assert found(env) == []


def test_a_package_may_stand_in_for_a_module_that_another_imports(env):
    env.wheel("low", "1.0", {"low.py": "import Undeclared\n"})
    app(env, {"__init__": "sys.modules['Undeclared'] = Stub()\nimport low\n"}, requires=["click", "low"])
    assert found(env) == []


@pytest.mark.parametrize(
    "line",
    ["from app import" + " " * 50_000, "from app import " + "a, " * 200_000],
    ids=["spaces", "names"],
)
def test_an_odd_readme_costs_little(env, line):
    app(env, {"part": LOST}, f"import app.part\n{line}!\n")
    start = time.process_time()
    assert found(env) == [("error", API, "app")]
    assert time.process_time() - start < 5
