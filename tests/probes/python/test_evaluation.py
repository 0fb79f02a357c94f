"""The guards that a close reading decides, in made-up packages."""

import time

import pytest

from envcheck.matrix import history
from envcheck.probes.files import Folders
from envcheck.probes.python.inventory import Inventory
from envcheck.probes.python.search_path import Importer, SearchPath
from tests.support.envs import Env
from tests.support.libraries import API, VERSIONS, findings, found

PARSED = "import base\nfrom packaging.version import parse\n"
TRIED = "try:\n    import {}\n    HAS = True\nexcept ImportError:\n    HAS = False\n"
ASKED = """from importlib import metadata
def has(name, lowest=None):
    try:
        found = metadata.version(name)
    except metadata.PackageNotFoundError:
        return False
    return lowest is None or Version(found) >= Version(lowest)
"""


@pytest.fixture
def env(tmp_path):
    made = Env(tmp_path)
    made.wheel("click", history.releases("click")[-1].version, {"click/__init__.py": ""})
    made.wheel("packaging", "24.0", {"packaging/__init__.py": "", "packaging/version.py": "def parse(x): pass\n"})
    parts = {"base/__init__.py": "kept = 1\n", "base/extra.py": "import left_out\n", "base/part.py": ""}
    made.wheel("base", "2.4.1", parts)
    return made


def aged(env, source, **more):
    """Far older than its click, and so read closely."""
    files = {"aged/__init__.py": source, **{f"aged/{name}.py": text for name, text in more.items()}}
    env.wheel("aged", "1.0", files, requires=["click", "base", "packaging"])


@pytest.mark.parametrize(
    ("before", "test", "holds"),
    [
        (PARSED, 'parse(base.__version__) < parse("2.10")', True),
        (PARSED, 'parse(parse(base.__version__).base_version) > parse("2.10")', False),
        (PARSED, "parse(base.__version__).major == 2", True),
        (PARSED + 'OWN = parse(base.__version__)\nNEW = OWN >= parse("2")\nOWN = None\n', "NEW", True),
        (PARSED, 'tuple(map(int, base.__version__.split(".")[:2])) >= (2, 4)', True),
        (PARSED, '[int(x) for x in base.__version__.split(".")][1] in (3, 4)', True),
        (PARSED, 'base.__version__.startswith("1.")', False),
        (PARSED, 'base.__version__ < "2.10"', None),
        (PARSED, 'parse(base.__version__) > parse("2.4.1")', None),
        ("", 'RequirementCache("base>=2.1")', True),
        ("", 'RequirementCache("base<2")', False),
        ("", 'RequirementCache("base[more]")', None),
        ("import operator\n", 'compare_version("base", operator.lt, "3")', True),
        ("", '_module_available("base.part")', True),
        ("", 'find_spec("absent") is None', True),
        ("", 'find_spec("json") is None', None),
        (TRIED.format("base"), "HAS", True),
        (TRIED.format("absent"), "HAS", False),
        (TRIED.format("base.extra"), "HAS", None),
        (TRIED.format("base; base.kept()"), "HAS", None),
        (TRIED.format("aged.flags"), "HAS", None),
        (ASKED, 'has("base", lowest="2")', True),
        (ASKED, 'has("absent")', False),
        ("try:\n    OLD = True\n    KINDS = (basestring,)\nexcept NameError:\n    OLD = False\n", "OLD", None),
        ("from .flags import HAS as there\n", "there", True),
        ("from . import flags\n", "flags.HAS and not flags.OFF", True),
        ("ON = True\ndef stop():\n    global ON\n    ON = False\n", "ON", None),
        ("ON = True\nif rare():\n    ON = False\n", "ON", None),
        ("ON = True\nfor each in others:\n    ON = each\n", "ON", None),
        ("KINDS = ['a']\nKINDS.append('b')\n", "'b' in KINDS", None),
        ("@wrapped\ndef on():\n    return True\n", "on()", None),
        ("def on():\n    if rare:\n        return False\n    return True\n", "on()", None),
        ("def on():\n    return on()\n", "on()", None),
        ("def on():\n    return (" + "on(), " * 9 + ")[0]\n", "on()", None),
        ("import os\n", 'os.environ.get("KIND", "a") == "a"', None),
        ("", "rare and False", False),
        ("", "rare or True", True),
    ],
)
@pytest.mark.parametrize("branch", [True, False])
def test_only_the_branch_that_surely_runs_counts(env, before, test, holds, branch):
    blocks = ["from base import gone", "pass"][:: 1 if branch else -1]
    aged(env, "{}if {}:\n    {}\nelse:\n    {}\n".format(before, test, *blocks), flags=TRIED.format("base") + "OFF = 0")
    assert found(env) == ([("error", API, "aged")] if holds is branch else [])


@pytest.mark.parametrize(
    ("source", "broken"),
    [
        (
            "try:\n    import base\nexcept ImportError:\n    pass\nelse:\n    class Own(base.Gone):\n        pass\n",
            True,
        ),
        ("try:\n    import base\n    KIND = base.gone\nexcept ImportError:\n    pass\n", True),
        ("try:\n    import base\n    KIND = base.gone\nexcept (ImportError, AttributeError):\n    pass\n", False),
        ("try:\n    import base\n    KIND = base.gone\nexcept:\n    pass\n", False),
        ("try:\n    import base, absent\n    KIND = base.gone\nexcept ImportError:\n    pass\n", False),
        ("try:\n    from base import gone\nexcept ImportError:\n    from base.part import gone\n", True),
        ("try:\n    from base import gone\nexcept ImportError:\n    from base import kept\n", False),
        ("try:\n    from base import kept\nexcept ImportError:\n    from base import gone\n", False),
        ("try: import absent\nexcept ImportError: from base import gone\n", True),
        ("try:\n    import json\nexcept ImportError:\n    from base import gone\n", False),
        ('if True:\n    """Example:\nfrom base import gone\n"""\n', False),
        ("if True:\n    def late():\n        from base import gone\n", False),
        ("if True:\n    not python\n    from base import gone as\n", False),
    ],
)
def test_a_handler_absorbs_only_what_it_catches(env, source, broken):
    aged(env, source)
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(
    ("source", "needs"),
    [
        ('if parse(base.__version__) < parse("3.0"):\n    raise ImportError("Too old")\n', "base>=3.0"),
        ('assert parse(base.__version__) < parse("2.2"), "Too new"\n', "base<2.2"),
        ('if parse(base.__version__) < parse("2.0"):\n    raise ImportError("Too old")\n', ""),
        ('if parse(base.__version__) < parse("3.0") and strict:\n    raise ImportError("Too old")\n', ""),
        ('try:\n    assert parse(base.__version__) > parse("3")\nexcept Exception:\n    pass\n', ""),
    ],
)
def test_a_version_that_the_package_refuses_is_a_conflict(env, source, needs):
    aged(env, PARSED + source)
    expected = [(VERSIONS, f"aged 1.0 needs {needs}, and base 2.4.1 is installed")] if needs else []
    assert [(f.code, str(f.message)) for f in findings(env)] == expected


@pytest.mark.parametrize(
    "source",
    [
        'try:\n    __import__("absent")\nexcept ImportError:\n    log.info(1)\n',
        "if True:\n    with suppress(ImportError), warnings.catch_warnings():\n        from base import gone\n",
        "ON = False\nfrom .flags import *\nif not ON:\n    from base import gone\n",
        "ON = False\nif rare:\n    from .flags import *\nif not ON:\n    from base import gone\n",
        "ON = False\nif (ON := rare()):\n    pass\nif not ON:\n    from base import gone\n",
        "ON = True\nON: bool\nif not ON:\n    from base import gone\n",
        "ON = False\nglobals().update(found())\nif not ON:\n    from base import gone\n",
        "from . import flags\nflags.OFF = True\nif not flags.OFF:\n    from base import gone\n",
        "from . import flags\nflags.OFF = True\nfrom . import user\n",
        "def has():\n    try:\n        import absent\n    except ImportError:\n        if quiet:\n"
        "            return False\n        raise\n    return True\nif has():\n    import absent\n",
        "import sys\nsys.path.append(HERE)\ntry:\n    import carried\nexcept ImportError:\n    from base import gone\n",
        "try:\n    from maybe import rarely\nexcept ImportError:\n    pass\nelse:\n    from base import gone\n",
        "import sys\nif sys.version_info <= sys.version_info[:3]:\n    from base import gone\n",
        "import maybe\nif maybe.__version__.startswith('2024'):\n    from base import gone\n",
    ],
)
def test_a_guard_that_may_protect_the_import_is_no_fault(env, source):
    env.wheel("maybe", "2024.1", {"maybe.py": "__version__ = '2.5'\nif rare():\n    rarely = 1\n"})
    user = "from .flags import OFF\nif not OFF:\n    from base import gone\n"
    aged(env, source, flags="ON = True\nOFF = False\n", user=user if "user" in source else "")
    assert found(env) == []


COSTLY = {
    "doubled": "if base.kept:\n    pass\nif True:\n    A = 1\n"
    + "    A = (A, A)\n" * 80
    + "    if A == A: import base\n",
    "mentions": "if X: a.b\n" * 12_000,
    "unclosed": 'if a: a.b # """\n' + "a\n" * 60_000,
    "quotes": "if a: a.b # '''\"\"\"'''\n" + "if a: a.b\n" * 12_000,
    "long": "if a" + ".b" * 15_000 + ":\n    import base\n",
    "deep": "if a: pass\n" + "elif a.b: pass\n" * 2000,
    "overflow": f"if 'a'.split('.', {10**30}):\n    import base\n",
}


@pytest.mark.parametrize("name", COSTLY)
def test_an_odd_file_costs_little_and_hides_no_fault(env, name):
    aged(env, "from base import gone\n" + COSTLY[name])
    start = time.process_time()
    assert found(env) == [("error", API, "aged")]
    assert time.process_time() - start < 5


@pytest.mark.parametrize(("python", "is_standard"), [("3.12.1", True), ("3.13.0", False)])
def test_a_static_python_has_modules_without_a_file(monkeypatch, python, is_standard):
    monkeypatch.setattr("sys.stdlib_module_names", (), raising=False)
    monkeypatch.setattr("sys.builtin_module_names", ())
    monkeypatch.setattr("envcheck.probes.files.list_dir", lambda _: [])
    inventory = Inventory([], Importer(SearchPath((), (), ()), (), Folders([])), python)
    assert inventory.is_standard("audioop") == is_standard
