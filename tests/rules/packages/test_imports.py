"""Libraries that cannot import, in made-up environments with no framework, and the like that can."""

import sys

import pytest

from envcheck.api.run import blocks
from envcheck.matrix import bounds, history
from tests.support.envs import SUFFIX, Env, write
from tests.support.libraries import API, VERSIONS, findings, found, listed, module
from tests.support.stacks import snapshot
from tests.support.verdicts import report, script

RETIRED = '\n_deprecations = {\n  "kept": ("Soon.", _kept),\n  # June\n  "gone": (\n    "No more.",\n    None,\n  ),\n}'
BY_WORD = 'def __getattr__(key):\n    if key == "aged":\n        return 1\n\n    raise AttributeError(key)\n'
BY_TABLE = BY_WORD.replace('== "aged"', "in TABLE")
BY_STUB = "\n__getattr__, __dir__, __all__ = lazy.attach_stub(__name__, __file__)\n"
CYTHON = b"\0__test__\0cline_in_traceback\0"
REFUSING = """
__all__ = ["kept"]
def __getattr__(name):
    if name not in __all__:
        raise AttributeError(name)
    return getattr(_new, name)
"""
LISTING = "\n__all__ = [\n    'kept',\n]\ngone = globals()\n"


@pytest.fixture
def env(tmp_path):
    return Env(tmp_path)


@pytest.mark.parametrize(
    ("source", "broken"),
    [
        ("import pkg_resources\n", True),
        ("import os, pkg_resources as p\r\n", True),
        ("from pkg_resources.extern import (\n    a,  # why\n    b,\n)\n", True),
        ('__import__("pkg_resources").declare_namespace(__name__)\n', True),
        ("from . import inner\n", True),
        ("from .sub.deep import name\n", True),
        ("import aged.inner\n", True),
        ("", False),
        ("try:\n    import pkg_resources\nexcept ImportError:\n    pass\n", False),
        ("def late():\n    from . import inner\n", False),
        ('"""For example:\n\nimport pkg_resources\n"""\n', False),
        ("# import pkg_resources\n", False),
        ("import never_heard_of\n", False),
    ],
)
def test_only_an_import_that_is_sure_to_run_counts(env, source, broken):
    files = {"inner.py": "import pkg_resources\n", "sub/__init__.py": "", "sub/deep.py": "from ..inner import x\n"}
    env.wheel("aged", "1.0", {f"aged/{name}": text for name, text in {**files, "__init__.py": source}.items()})
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(
    ("statement", "files", "lacking"),
    [
        ("from base import gone", {}, "base.gone"),
        ("from base import kept, gone as other", {}, "base.gone"),
        ("from base.gone import name", {}, "base.gone"),
        ("import base.inner.gone", {"inner/__init__.py": "gone = 1"}, "base.inner.gone"),
        ("import base as b\nKINDS = set(b.gone['float'])", {}, "base.gone"),
        ("from base import inner\nclass Own(inner.Gone): pass", {"inner.py": ""}, "base.inner.Gone"),
        ("from base import gone", {"__init__.py": "from .inner import *", "inner.py": "not_gone = 1"}, "base.gone"),
        ("from base import gone", {"__init__.py": RETIRED}, "base.gone"),
        ("from base import kept", {"__init__.py": RETIRED}, None),
        ("from base import gone", {"__init__.py": "# gone\nregister('base.gone')\nos.gone()"}, "base.gone"),
        ("from base import gone", {"__init__.py": "class A:\n def f(self): setattr(self, k, 1)"}, "base.gone"),
        ("from base import gone", {"__init__.py": BY_WORD}, "base.gone"),
        ("from base import aged", {"__init__.py": BY_WORD}, None),
        ("from base import name", {"__init__.py": BY_TABLE}, None),
        ("from base import name", {"__init__.py": "setattr(module, key, 1)"}, None),
        ("from base import gone", {"__init__.py": "setattr(model, k, v)  # its `__dict__`"}, "base.gone"),
        ("from base import name", {"__init__.py": "import base\nbase.__dict__.update(more)"}, None),
        ("from base import gone", {"__init__.py": "test = PytestTester(__name__)"}, "base.gone"),
        ("from base import gone", {"__init__.py": "if 'a' in sys.modules: sys.modules[n].__file__"}, "base.gone"),
        ("from base import name", {"__init__.py": "fill(sys.modules[n])"}, None),
        ("from base import gone", {"__init__.py": "from .a import *", "a.py": LISTING}, "base.gone"),
        ("from base import name", {"__init__.py": "from .a import *", "a.py": LISTING + "__all__ += more"}, None),
        ("from base import name", {"__init__.py": "from .a import *", "a/__init__.py": "", "a/name.py": ""}, None),
        ("from base import gone", {"__init__.py": "\ndef f():\n    g(**locals())\nx = globals().get(y)"}, "base.gone"),
        ("from base import name", {"__init__.py": "fill(locals())"}, None),
        ("from base import gone", {"__init__.py": "\nTABLE = {'a': 1}\n" + BY_TABLE}, "base.gone"),
        ("from base import name", {"__init__.py": "\nTABLE = {'a': 1}\nTABLE.update(b)\n" + BY_TABLE}, None),
        ("from base import gone", {"__init__.py": BY_STUB, "__init__.pyi": "from .a import name"}, "base.gone"),
        ("from base import name", {"__init__.py": BY_STUB, "__init__.pyi": "from .a import name"}, None),
        ("from base import name", {"__init__.pyi": "name: int"}, None),
        ("from base.fast import gone", {"fast" + SUFFIX: "", "fast.py": "kept = 1"}, "base.fast.gone"),
        ("import base\nfor each in ALL:\n    base.gone(each)\n", {}, "base.gone"),
        ("import base\nfor each in ALL:\n    if old:\n        continue\n    base.gone(each)\n", {}, None),
        ("from base import kept, \\\n    gone", {}, "base.gone"),
        ("from base import \\\n    kept, \\\r\n    gone\nother = 1", {}, "base.gone"),
        ("from base import(kept, gone)", {}, "base.gone"),
        ("from base import kept", {}, None),
        ("from base import inner", {"inner.py": ""}, None),
        ("from base.space.inner import name", {"space/inner.py": "name = 1"}, None),
        ("from base import name", {"__init__.py": "from .inner import *", "inner.py": "name = 1"}, None),
        ("from base import name", {"__init__.py": "from os import *"}, None),
        ("from base import name", {"__init__.py": "def __getattr__(key): return 1"}, None),
        ("from base import name", {"__init__.py": "globals().update(load())"}, None),
        ("from base.fast import name", {"fast" + SUFFIX: ""}, None),
        ("import base.part", {"__init__.py": "from . import hook", "hook.py": "sys.meta_path.append(finder)"}, None),
        ("import base.part", {"__init__.py": "from . import old", "old.py": "sys.modules[full('part')] = new"}, None),
        ("from base import name", {"__init__.py": "from . import hook", "hook.py": "sys.meta_path.append(it)"}, None),
        ("import base.six.moves", {"six.py": ""}, None),
        ("import base.device", {"__init__.py": "sys.modules[wanted] = module"}, None),
        ("import base.inner.moved", {"__init__.py": "__path__ = more", "inner/__init__.py": ""}, None),
        ("import base.old", {"__init__.py": "from . import aliases", "aliases.py": "modules['base.old'] = new"}, None),
        ("import base\nbase.gone('backend')", {}, "base.gone"),
        ("import base\nKINDS = {\n    1: (base.kept, base.gone),  # if any\n    2: lambda: 0,\n}", {}, "base.gone"),
        ("import base\ndef load(\n    path: str,\n) -> base.gone:\n    return base.other", {}, "base.gone"),
        ("import base\nclass A:\n  'Text.'\n  def f(self, kind=base.gone):\n    pass", {}, "base.gone"),
        ("import base\nclass A:\n\n    kind = base.gone", {}, "base.gone"),
        ("from __future__ import annotations\nimport base\ndef f(a: base.gone):\n pass\nb: base.gone = 1", {}, None),
        ("import base\ndef f(): return base.gone\nclass A:\n  def f(self):\n    base.gone", {}, None),
        ("import base\nclass A:\n  if new:\n    a = base.gone\n  b = lambda: base.gone", {}, None),
        ("import base\nX = old or base.gone\nY = [base.gone for _ in ()]\nZ = 'base.gone'  # base.gone", {}, None),
        ('import base\nX = """\nbase.gone()\n"""\ntry:\n    base.gone\nexcept Exception:\n    pass', {}, None),
        ("import base\nbase = wrap(base)\nX = base.gone", {}, None),
        ("import base\nX = base.gone if new else 1", {}, None),
        ("from base.old import gone", {"old.py": REFUSING}, "base.old.gone"),
        ("from base.old import gone", {"old.py": REFUSING + "__all__ += more\n"}, None),
        ("import base\nbase.gone = 1\nX = base.gone", {}, None),
    ],
)
def test_a_name_that_no_table_knows_is_looked_for_in_the_providers_files(env, statement, files, lacking):
    env.wheel("base", "2.0", {f"base/{name}": text for name, text in {"__init__.py": "kept = 1", **files}.items()})
    env.wheel("aged", "1.0", {"aged.py": statement + "\n"})
    expected = [("error", f"aged 1.0 uses {lacking}, which base 2.0 does not have")] if lacking else []
    assert [(finding.severity, str(finding.message)) for finding in findings(env)] == expected


@pytest.mark.parametrize("statement", ["from base.fast import gone", "from base import gone"])
@pytest.mark.parametrize(
    ("strings", "broken"),
    [
        (CYTHON + b"kept\0_gone\0", True),
        (CYTHON + b"gone\0", False),
        (CYTHON + b"from-import-* object has no __dict__\0", False),
        (CYTHON + b"__getattr__\0", False),
        (b"\0kept\0", False),
    ],
)
def test_a_module_from_cython_spells_its_names(env, statement, strings, broken):
    env.wheel("base", "2.0", {"base/__init__.py": "from .fast import *\n", "base/fast" + SUFFIX: module(strings)})
    env.wheel("aged", "1.0", {"aged.py": statement + "\n"})
    assert found(env) == [("error", API, "aged")] * broken


def test_a_name_that_another_of_its_files_patches_in_is_there(env):
    env.wheel("base", "2.0", {"base/__init__.py": ""})
    files = {"__init__.py": "from . import shim, use", "use.py": "import base\nX = base.gone\n"}
    files["shim.py"] = "import base\nif old:\n    base.gone = int\n"
    env.wheel("aged", "1.0", {f"aged/{name}": source for name, source in files.items()})
    assert found(env) == []


def test_a_package_is_read_through_where_a_pin_holds_its_provider_back(env):
    chain = {f"peft/m{at}.py": f"from . import m{at + 1}" for at in range(100)}
    chain.update({"peft/__init__.py": "from . import m0", "peft/m100.py": "from accelerate import unheard_of"})
    env.wheel("accelerate", "0.31.0", {"accelerate/__init__.py": ""})
    env.wheel("peft", "0.17.1", chain, ["accelerate"])
    assert found(env) == [("error", API, "peft")]


def test_the_first_word_of_a_distribution_names_its_module_among_several(env):
    env.wheel("aged-skinny", "1.0", {"aged/__init__.py": "import pkg_resources\n", "plugins/__init__.py": ""})
    assert found(env) == [("error", API, "aged-skinny")]


def test_a_module_that_is_named_like_its_distribution_is_the_main_one(env):
    env.wheel("auto-aged", "1.0", {"aged/__init__.py": "import pkg_resources\n", "kernels/__init__.py": ""})
    assert found(env) == [("error", API, "auto-aged")]


@pytest.mark.parametrize(
    ("source", "broken"),
    [
        ("from torch.distributed import shrink_group", True),
        ("if is_torch_available():\n    from torch.distributed import shrink_group", True),
        ("from torch.distributed import all_reduce", False),
        ("from torch import bits8", False),
    ],
)
def test_the_history_dates_the_names_below_a_frameworks_first_file(env, source, broken):
    files = dict.fromkeys(("torch/__init__.py", "torch/distributed/__init__.py"), "from torch._C import *\n")
    env.wheel("torch", "2.1.2", files)
    env.wheel("fresh", "1.0", {"fresh.py": source + "\n"}, ["torch"])
    assert (("error", API, "fresh") in found(env)) == broken


def test_a_package_in_a_namespace_is_read(env):
    env.wheel("base", "2.0", {"base/__init__.py": ""})
    env.wheel("space-audio", "1.0", {"space/audio/__init__.py": "from base import gone\n"})
    assert found(env) == [("error", API, "space-audio")]


def test_a_module_that_is_gone_may_live_on_as_a_name(env, monkeypatch):
    row = bounds.Change("base.part", "base", "<2", "ModuleNotFoundError: base.part", True, "2", "3", ("2", "3"))
    monkeypatch.setattr(bounds, "changes", lambda name: (row,) * (name == row.name))
    env.wheel("base", "2.0", {"base/__init__.py": "def part(): pass"})
    env.wheel("aged", "1.0", {"aged.py": "from base import part\n"})
    assert found(env) == []


@pytest.mark.parametrize(("source", "severity"), [("", "error"), ("def __getattr__(key): pass", "warning")])
def test_the_files_confirm_a_bound_of_a_part(env, monkeypatch, source, severity):
    told = "statsmodels", "scipy", "scipy.gone", "<1.16", "ImportError", "import statsmodels.api"
    row = bounds.Bound(*told, True, False, (), (), "1.16", "9")
    monkeypatch.setattr(bounds, "violated", lambda *_: (row,))
    env.wheel("scipy", "1.16.0", {"scipy/__init__.py": source})
    env.wheel("statsmodels", "0.14.4", {"statsmodels/__init__.py": "", "statsmodels/api.py": "from scipy import gone"})
    assert found(env) == [(severity, API, "statsmodels")]


def test_a_provider_whose_own_imports_were_not_mined_is_still_judged(env):
    env.wheel("pyarrow", "21.0.0", {"pyarrow/__init__.py": "def __getattr__(name): pass"})
    env.wheel("datasets", "2.14.6", {"datasets/__init__.py": "", "datasets/features/features.py": "pa.PyExtensionType"})
    assert [str(each.message) for each in findings(env)] == [
        "datasets 2.14.6 needs pyarrow<21.0.0, and pyarrow 21.0.0 is installed"
    ]


def test_a_copy_that_the_package_puts_on_the_path_is_not_absent(env):
    source = "import sys\nsys.path.append(own)\nimport six\n"
    env.wheel("tools", "1.0", {"tools/__init__.py": source, "tools/_vendor/six.py": ""})
    assert found(env) == []


def test_an_absent_module_gets_a_release_that_has_it(env):
    env.wheel("aged", "1.0", {"aged.py": "import pkg_resources\n"})
    env.wheel("setuptools", "82.0.0", {"setuptools/__init__.py": ""})
    (finding,) = findings(env)
    assert str(finding.message) == "aged 1.0 needs setuptools<82, and setuptools 82.0.0 is installed"
    assert "install setuptools==" in script(finding.fixes[0]) and finding.fixes[0].checked
    write(env.site, {"pkg_resources/__init__.py": ""})
    assert found(env) == []


@pytest.mark.parametrize("is_required", [False, True])
def test_old_sources_that_the_installer_has_just_built_are_read(env, is_required):
    info = {"METADATA": "Metadata-Version: 2.4\nName: aged\nVersion: 1.0\n", "WHEEL": "Tag: cp311-cp311-linux_x86_64\n"}
    env.wheel("aged", "1.0", {"aged.py": "import pkg_resources\n", f"_aged{SUFFIX}": module()}, info=info)
    env.wheel("chosen", "1.0", {"chosen.py": ""}, ["aged"] * is_required)
    assert found(env) == [("error", API, "aged")]


def test_a_package_that_changes_the_path_may_bring_the_module_itself(env):
    env.wheel("aged", "1.0", {"aged/__init__.py": "import sys\nsys.path.insert(0, here)\nimport six\n"})
    assert found(env) == [("warning", API, "aged")]


@pytest.mark.parametrize(("files", "severity"), [({}, "error"), ({"aged/lib/six/__init__.py": ""}, "warning")])
def test_but_not_one_that_it_requires_and_has_no_copy_of(env, files, severity):
    source = "import sys\nsys.path.insert(0, here)\nimport six\n"
    env.wheel("aged", "1.0", {"aged/__init__.py": source, **files}, requires=["six"])
    assert found(env) == [(severity, API, "aged")]


def test_distutils_is_missed_only_where_python_lacks_it(env):
    env.wheel("aged", "1.0", {"aged/__init__.py": "from distutils import spawn\n"})
    assert found(env) == ([("error", API, "aged")] if sys.version_info >= (3, 12) else [])
    env.wheel("setuptools", "75.0.0", {"setuptools/__init__.py": ""})
    assert found(env) == []


@pytest.mark.parametrize(("source", "broken"), [("import toolbox\n", True), ("import os\nimport argparse\n", False)])
def test_a_requirement_that_was_left_out_counts_if_it_is_imported(env, source, broken):
    env.wheel("lean", "1.0", {"lean/__init__.py": source}, requires=["python-toolbox>=2", "argparse"])
    assert [script(f.fixes[0]).partition("install ")[2] for f in findings(env)] == ["'python-toolbox>=2'"] * broken


def test_a_lost_name_is_found_in_a_package_that_no_table_covers(env):
    env.wheel("niche", "1.0", {"niche/__init__.py": "from huggingface_hub import HfApi, cached_download\n"})
    env.wheel("huggingface-hub", "0.26.0", {"huggingface_hub/__init__.py": ""})
    (finding,) = findings(env)
    assert (finding.severity, finding.code, finding.subject) == ("error", API, "niche")
    assert script(finding.fixes[0]).endswith("install huggingface-hub==0.25.2")


def test_a_mined_bound_holds_for_a_list_and_yields_to_a_patched_file(env):
    (finding,) = findings(listed("sentence-transformers==2.2.2 huggingface-hub==0.26.0"))
    assert (finding.severity, finding.code) == ("error", API) and "cached_download" in str(finding.symptom)
    assert script(finding.fixes[0]).endswith("install huggingface-hub==0.25.2")
    path = bounds.violated({"sentence-transformers": "2.2.2", "huggingface-hub": "0.26.0"})[0].marker[0]
    env.wheel("huggingface-hub", "0.26.0", {"huggingface_hub/__init__.py": ""})
    env.wheel("sentence-transformers", "2.2.2", {"sentence_transformers/__init__.py": "", path: "x = cached_download"})
    assert found(env) == [("error", API, "sentence-transformers")]
    write(env.site, {path: "x = hf_hub_download  # was cached_download"})
    assert found(env) == []


OLD_CODE = "_descriptor.FieldDescriptor(name='a')\n"
NEW_CODE = "Validate(\n    _runtime_version.Domain.PUBLIC,\n    6,\n    31,\n    1,\n    '',\n)\n"


@pytest.mark.parametrize(
    ("code", "runtime", "needs"),
    [
        (OLD_CODE, "4.25.1", "<4"),
        (OLD_CODE, "3.20.3", ""),
        (NEW_CODE, "5.29.5", ">=6.31.1"),
        (NEW_CODE, "6.31.1", ""),
        ("from google.protobuf.internal import builder as _builder\n", "3.19.6", ">=3.20"),
    ],
)
def test_generated_code_must_suit_the_runtime(env, code, runtime, needs):
    env.wheel("protobuf", runtime)
    env.wheel("wire", "1.0", {"wire/__init__.py": "from . import a_pb2", "wire/a_pb2.py": code})
    expected = f"wire 1.0 needs protobuf{needs}, and protobuf {runtime} is installed"
    assert [str(finding.message) for finding in findings(env)] == ([expected] if needs else [])
    if needs == "<4":
        assert found(snapshot(env, gpu=None, PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")) == []
    write(env.site, {"wire/__init__.py": ""})
    assert found(env) == []


@pytest.mark.parametrize(("runtime", "broken"), [("6.31.0", True), ("6.31.1", False), ("3.20.3", False)])
def test_of_code_for_several_runtimes_the_chosen_one_counts(env, runtime, broken):
    start = """import google.protobuf
if google.protobuf.__version__[0] == "3":
    from .v3.a_pb2 import *
elif google.protobuf.__version__[0] == "6":
    from .v6.a_pb2 import *
"""
    files = {"__init__": start, "v3/__init__": "", "v3/a_pb2": OLD_CODE, "v6/__init__": "", "v6/a_pb2": NEW_CODE}
    env.wheel("protobuf", runtime, {"google/protobuf/__init__.py": "__version__ = 1\n"})
    env.wheel("wire", "1.0", {f"wire/{name}.py": code for name, code in {**files, "z_pb2": ""}.items()})
    assert found(env) == [("error", VERSIONS, "wire")] * broken


def test_a_bound_that_the_package_enforces_is_read_from_its_files(env):
    table, check = "transformers/dependency_versions_table.py", "transformers/dependency_versions_check.py"
    files = {"transformers/__init__.py": "", table: '"tokenizers": "tokenizers>=0.19,<0.20",', check: '"tokenizers",'}
    env.wheel("transformers", "4.44.2", files, ["tokenizers<0.20,>=0.19"])
    env.wheel("tokenizers", "0.20.3")
    (finding,) = findings(env)
    assert (finding.severity, finding.code) == ("error", VERSIONS)
    assert script(finding.fixes[-1]).endswith("install transformers==4.45.2")
    write(env.site, {table: '"tokenizers": "tokenizers>=0.19",'})
    assert found(env) == []


@pytest.mark.parametrize(
    ("versions", "subject"),
    [
        ("numba==0.60.0 numpy==2.1.0", "numba"),
        ("numba==0.60.0 numpy==2.0.2", ""),
        ("pyarrow==26.0.0 numpy==1.26.4", "pyarrow"),
        ("pyarrow==25.0.1 numpy==1.26.4", ""),
        ("transformers==5.0.0 torch==2.1.2", "transformers"),
        ("transformers==4.44.2 tokenizers==0.20.3", "transformers"),
        ("scipy==1.13.1 numpy==2.3.5", ""),  # it declares less, and only warns
    ],
)
def test_enforced_bounds_in_a_list_of_versions(versions, subject):
    assert [f.subject for f in findings(listed(versions)) if f.code == VERSIONS] == ([subject] if subject else [])


def test_only_and_run_go_by_what_is_used(env):
    env.wheel("aged-tools", "1.0", {"aged/__init__.py": "import pkg_resources\n"})
    env.wheel("app", "1.0", {"app/__init__.py": ""}, ["aged-tools"])
    env.wheel("numpy", "2.1.3")
    facts = snapshot(env, gpu=None)
    uses = {name: bool(found(facts, only=(name,))) for name in ("aged", "aged-tools", "app", "numpy")}
    assert uses == {"aged": True, "aged-tools": True, "app": True, "numpy": False}
    for only, refused in (((), False), (("app",), False), (("aged",), True)):
        result = report(facts, only=only)
        assert blocks(result.errors[0], result) == refused


def left_behind(env, source, **more):
    """A wheel of an old format, on a library of the table that came out much later."""
    env.wheel("click", history.releases("click")[-1].version, {"click/__init__.py": "kept = 1\n"})
    files = {"aged/__init__.py": source, **{f"aged/{name}.py": text for name, text in more.items()}}
    env.wheel("aged", "1.0", files, requires=["click"])


@pytest.mark.parametrize(
    ("source", "broken"),
    [
        ("class A:\n    size = 1\n    from . import inner\n", True),
        ("class A:\n  def later(self):\n    from . import inner\n", False),
        ("if __AGED_SETUP__:\n    pass\nelse:  # why\n\n    from . import (\n        inner,\n    )\n", True),
        ("if TYPE_CHECKING:\n    pass\nelse:\n    from . import inner\n", True),
        ("if not typing.TYPE_CHECKING:\r\n    from . import inner\r\n", True),
        ("if sys.version_info >= (3, 5):\n    from . import inner\n", True),
        ("try:\n    from . import inner\nexcept ImportError as e:\n    raise Worse from e\n", True),
        ("with warnings.catch_warnings():\n    from . import inner\n", True),
        ("x = 1\n\n" * 2000 + "from . import inner\n", True),
        ("if TYPE_CHECKING:\n    from . import inner\n", False),
        ("if sys.version_info < (3, 5):\n    from . import inner\n", False),
        ("if TYPE_CHECKING:\n    pass\nelif rare:\n    pass\nelse:\n    from . import inner\n", False),
        ("if wanted:\n    from . import inner\n", False),
        ("try:\n    from . import inner\nexcept ImportError:\n    if strict:\n        raise\n", False),
        ("try:\n    from . import inner\nexcept OSError:\n    raise\nexcept ImportError: pass\n", False),
        ("try:\n    from . import inner\n" + "    x = 1\n\n" * 4000 + "except ImportError:\n    pass\n", False),
        ("with suppress(ImportError):\n    from . import inner\n", False),
    ],
    ids=lambda value: repr(value)[:60],
)
def test_a_close_reading_enters_the_blocks_that_always_run(env, source, broken):
    left_behind(env, source, inner="from click import gone\n")
    assert found(env) == ([("error", API, "aged")] if broken else [])


CONFIG = "from dataclasses import dataclass\n@dataclass{}\nclass A:\n    x = 1\n@dataclass\nclass B:\n    a: A = A()\n"


@pytest.mark.parametrize(
    ("source", "since"),
    [
        (CONFIG.format(""), (3, 11)),
        (CONFIG.format("(frozen=True)"), None),
        (CONFIG.format("").replace("from dataclasses", "from .own"), None),
        ("from collections import OrderedDict, Mapping\n", (3, 10)),
        ("import collections\nclass Own(collections.MutableMapping): pass\n", (3, 10)),
        ("import collections\ncollections.Mapping = dict\nfrom collections import Mapping\n", None),
        ("from collections.abc import Mapping\n", None),
    ],
)
def test_what_only_an_earlier_python_allows(env, source, since):
    left_behind(env, source)
    assert found(env) == ([("error", VERSIONS, "aged")] if since and sys.version_info >= since else [])


@pytest.mark.parametrize(
    ("change", "severity"), [("sys.path.append(x)", "error"), ("sys.modules['click.gone'] = x", "warning")]
)
def test_only_a_package_that_names_a_module_may_supply_it(env, change, severity):
    left_behind(env, f"import sys\n{change}\nimport click.gone\n")
    assert found(env) == [(severity, API, "aged")]


@pytest.mark.parametrize(("source", "severity"), [("", "error"), ("def __getattr__(key): pass", "warning")])
def test_the_files_confirm_a_bound_behind_a_lazy_module(env, monkeypatch, source, severity):
    told = "trl", "scipy", "scipy.gone", "<1.16", "ImportError", "from trl import Trainer"
    row = bounds.Bound(*told, True, False, ("trl/lazy.py", "gone"), (), "1.16", "9")
    monkeypatch.setattr(bounds, "violated", lambda *_: (row,))
    env.wheel("scipy", "1.16.0", {"scipy/__init__.py": source})
    env.wheel("trl", "0.9.6", {"trl/__init__.py": "", "trl/lazy.py": "from scipy import gone"})
    assert found(env) == [(severity, API, "trl")]


@pytest.mark.parametrize(("declared", "broken"), [("click>=9999", True), ("click>=1", False)])
def test_a_broken_declared_bound_has_the_ordinary_parts_read(env, declared, broken):
    env.wheel("click", history.releases("click")[-1].version, {"click/__init__.py": "# not: from os import *\n"})
    files = {"pydantic/__init__.py": "", "pydantic/main.py": "from click import gone\n"}
    env.wheel("pydantic", history.releases("pydantic")[-1].version, files, [declared])
    assert found(env) == ([("error", API, "pydantic")] if broken else [])


FLAG = '_has = importlib.util.find_spec("{}") is not None\n{}\ndef is_there():\n    return _has\n'
REFUSING = "try:\n    if not (is_there() and is_there()):\n        raise Absent()\nexcept Absent:\n    pass\nelse:\n"


@pytest.mark.parametrize("guard", ["if _has:\n", "if is_there():\n", REFUSING])
@pytest.mark.parametrize(
    ("asked", "further", "broken"),
    [("click", "", True), ("absent", "", False), ("click", "if version < OLDEST:\n    _has = False\n", False)],
)
def test_a_guard_that_only_asks_for_an_installed_module_holds(env, guard, asked, further, broken):
    source = f"from .flags import *\n{guard}    from click import gone\n"
    left_behind(env, source, flags=FLAG.format(asked, further))
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(
    ("source", "broken"), [("with click.gone():\n    pass\n", True), ("if rare and click.gone:\n    pass\n", False)]
)
def test_the_header_of_a_block_runs(env, source, broken):
    left_behind(env, "import click\n" + source)
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(("taken", "severity"), [("Trainer", "error"), ("Other", "warning")])
def test_a_part_that_another_package_loads_is_no_corner(env, monkeypatch, taken, severity):
    told = "trl", "scipy", "scipy.gone", "<1.16", "ImportError", "from trl import Trainer"
    monkeypatch.setattr(bounds, "violated", lambda *_: (bounds.Bound(*told, False, True, (), (), "1.16", "9"),))
    env.wheel("scipy", "1.16.0", {"scipy/__init__.py": ""})
    env.wheel("trl", "0.9.6", {"trl/__init__.py": "LAZY = 'Trainer', 'Other'"})
    env.wheel("app", "1.0", {"app.py": f"from trl import {taken}\n"}, ["trl"])
    assert found(env) == [(severity, API, "trl")]


@pytest.mark.parametrize(
    ("start", "faulty", "broken"),
    [("", "core", True), ("", "side", False), ("def offered(): pass\n", "core", False)],
)
def test_behind_an_empty_init_the_module_that_loads_most_counts(env, start, faulty, broken):
    sources = {"main": "from . import core, more, most\n", "core": "", "more": "", "most": "", "side": ""}
    left_behind(env, start, **{**sources, faulty: "from click import gone\n"})
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(
    ("version", "source", "broken"), [("4.52.4", "", True), ("4.52.4", "AdamW = 1", False), ("4.49.0", "", False)]
)
def test_a_moved_name_decides_where_the_files_cannot(env, version, source, broken):
    env.wheel("transformers", version, {"transformers/__init__.py": "from elsewhere import *\n" + source})
    env.wheel("aged", "1.0", {"aged.py": "from transformers import AdamW\n"}, ["transformers"])
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(
    ("start", "users", "broken"),
    [("", 2, True), ("", 0, False), ("def offered(): pass\n", 2, False), ("def offered(): pass\n", 4, True)],
)
def test_a_fault_that_stops_many_of_a_packages_modules_counts(env, start, users, broken):
    modules = {f"m{at}": "from . import core\n" * (at < users) for at in range(6)}
    left_behind(env, start, core="from click import gone\n", test_core="from . import core\n", **modules)
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(("source", "broken"), [("import aged.inner\n", True), ("import aged\n", False)])
def test_an_old_package_is_read_with_the_parts_that_the_chosen_one_imports(env, source, broken):
    left_behind(env, "def offered(): pass\n", inner="from click import gone\n")
    env.wheel("app", "1.0", {"app.py": source}, ["aged"])
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(("part", "broken"), [("cpp_extension", True), ("data", False)])
def test_a_frameworks_part_brings_its_own_needs(env, part, broken):
    files = {"__init__": "", "utils/__init__": "", "utils/data": "", "utils/cpp_extension": "import setuptools\n"}
    env.wheel("torch", "2.6.0", {f"torch/{name}.py": text for name, text in files.items()})
    env.wheel("aged", "1.0", {"aged.py": f"from torch.utils import {part}\n"}, ["torch"])
    assert (("error", API, "aged") in found(env)) == broken


@pytest.mark.parametrize(("name", "broken"), [("register_cmap", True), ("viridis", False)])
def test_a_name_that_only_earlier_releases_spelt_is_not_made_at_run_time(env, name, broken):
    source = "\nclass Registry:\n    def get_cmap(self): pass\nglobals().update(maps)\n"
    env.wheel("matplotlib", "3.10.0", {"matplotlib/__init__.py": "", "matplotlib/cm.py": source})
    env.wheel("aged", "1.0", {"aged.py": f"from matplotlib.cm import {name}\n"})
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(("name", "broken"), [("Moved", False), ("Removed", True)])
def test_a_list_of_forwarded_names_decides(env, name, broken):
    lists = "MOVED = {'pydantic.utils:Moved': ''}\nREMOVED_IN_V2 = {'pydantic.utils:Removed'}\n"
    files = {"__init__": "", "utils": "__getattr__ = getattr_migration(__name__)\n", "_migration": lists}
    env.wheel("pydantic", "2.6.4", {f"pydantic/{name}.py": text for name, text in files.items()})
    env.wheel("aged", "1.0", {"aged.py": f"from pydantic.utils import {name}\n"})
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(("name", "broken"), [("OddModel", False), ("NewModel", False), ("Helper", True)])
def test_a_lazy_module_serves_its_folder_whatever_its_stars_say(env, name, broken):
    files = {
        "__init__": "if TYPE_CHECKING:\n    from .models import *\n",
        "models/__init__": "if TYPE_CHECKING:\n    from .odd import *\n",
        "models/new": "\n__all__ = ['NewModel']\n",
        "models/odd/__init__": "if TYPE_CHECKING:\n    from modeling import *\n",
        "models/odd/modeling": "from .convert import Helper\n__all__ = ['OddModel']\n",
        "models/odd/convert": "class Helper: pass\n",
    }
    env.wheel("transformers", "5.1.0", {f"transformers/{path}.py": text for path, text in files.items()})
    env.wheel("aged", "1.0", {"aged.py": f"from transformers import {name}\n"})
    assert found(env) == ([("error", API, "aged")] if broken else [])


def test_a_name_that_an_imported_package_puts_back_is_there(env):
    env.wheel("base", "2.0", {"base/__init__.py": ""})
    env.wheel("shim", "1.0", {"shim/__init__.py": "import base\nif new:\n    base.gone = 1\n"})
    env.wheel("aged", "1.0", {"aged.py": "import shim\nfrom base import gone\n"})
    assert found(env) == []


@pytest.mark.parametrize(("source", "read"), [("import pkg_resources\n", True), ("from base import gone\n", False)])
def test_among_many_chosen_packages_only_a_sign_has_one_read(env, source, read):
    env.wheel("base", "2.0", {"base/__init__.py": ""})
    for at in range(10):
        env.wheel(f"tool{at}", "1.0", {f"tool{at}.py": source * (at == 9)})
    assert found(env) == ([("error", API, "tool9")] if read else [])


@pytest.mark.parametrize(("last", "broken"), [("import paddle\n", True), ("", False)])
def test_an_undeclared_module_is_looked_for_in_the_whole_import(env, last, broken):
    files = {f"paddleseg/m{at}.py": f"from . import m{at + 1}\n" for at in range(450)}
    start = "import sys\nsys.path.append(here('paddleseg'))\nfrom . import m0\n"
    env.wheel("paddleseg", "2.8.0", {**files, "paddleseg/__init__.py": start, "paddleseg/m450.py": last})
    errors = findings(env)
    assert [(f.severity, f.subject) for f in errors] == ([("error", "paddleseg")] if broken else [])
    assert all("paddlepaddle" in script(f.fixes[0]) for f in errors)


@pytest.mark.parametrize(
    ("name", "guard", "broken"),
    [
        ("Used", "is_torch_available()", True),
        ("Used", "is_flax_available()", False),
        ("Other", "is_torch_available()", False),
    ],
)
def test_a_name_is_followed_through_a_lazy_module(env, name, guard, broken):
    lazy = (
        f"\nif TYPE_CHECKING or SLOW:\n    if {guard}:\n        from .used import Used\n    from .other import Other\n"
    )
    files = {
        "aged/__init__.py": f"import numpy\nfrom .parts import {name}\n",
        "aged/parts/__init__.py": lazy + "else:\n    module = _LazyModule(__name__)\n",
        "aged/parts/used.py": "from base import gone\n",
        "aged/parts/other.py": "",
    }
    env.wheel("base", "2.0", {"base/__init__.py": "", "torch.py": "", "numpy.py": ""})
    env.wheel("aged", "1.0", files)
    assert [f.subject for f in findings(env) if f.code == API] == (["aged"] if broken else [])


@pytest.mark.parametrize(
    ("test", "version", "broken"),
    [
        ('is_base_greater_or_equal("2.4")', "2.10.0", True),
        ('is_base_version(">=", "2.4")', "2.4.0+cu124", True),
        ('version.parse(base.__version__) >= version.parse("2.4")', "2.4.1", True),
        ('is_base_greater_or_equal("2.4")', "2.3.1", False),
        ('is_base_greater_or_equal("2.4")', "2.4.0rc1", False),
        ('is_base_greater_or_equal("2.4") and wanted', "2.5", False),
        ('not is_base_greater_or_equal("2.4")', "2.5", False),
        ('is_else_greater_or_equal("0")', "2.5", False),
    ],
)
def test_a_branch_on_an_installed_version_is_decided(env, test, version, broken):
    env.wheel("base", version, {"base/__init__.py": "", "numpy.py": ""})
    env.wheel("aged", "1.0", {"aged.py": f"import numpy\nif {test}:\n    from base import gone\n"})
    assert found(env) == ([("error", API, "aged")] if broken else [])


@pytest.mark.parametrize(("code", "broken"), [("", True), ("make(__doc__)\n", False)])
def test_a_docstring_does_not_keep_a_name_alive(env, code, broken):
    env.wheel("base", "2.0", {"base/__init__.py": f'"""It once had\ngone here."""\n{code}'})
    env.wheel("aged", "1.0", {"aged.py": "from base import gone\n"})
    assert found(env) == ([("error", API, "aged")] if broken else [])


def test_a_major_release_of_a_neighbour_has_the_parts_that_use_it_read(env):
    files = {"dask/__init__.py": "", "dask/dataframe.py": "import pandas as pd\nKIND = pd.gone\n"}
    env.wheel("pandas", "2.0.0", {"pandas/__init__.py": ""})
    env.wheel("dask", "2023.1.1", {**files, "dask-2023.1.1.dist-info/WHEEL": "Generator: bdist_wheel (0.38.4)\n"})
    assert found(env) == [("error", API, "dask")]


def test_a_pinned_package_is_read_beside_a_major_release_that_came_soon_after(env, monkeypatch):
    monkeypatch.setattr(history, "is_newest", lambda *_: False)  # under an old Python it would be
    first = next(each for each in history.releases("huggingface-hub") if each.version.startswith("1."))
    pinned = history.on_date("timm", history.later(first.date, -1))
    env.wheel("huggingface-hub", first.version, {"huggingface_hub/__init__.py": ""})
    env.wheel("timm", pinned.version, {"timm/__init__.py": "import requests\n"}, requires=["huggingface-hub"])
    assert found(env) == [("error", API, "timm")]


def test_the_first_file_of_any_old_package_is_searched_for_setuptools(env):
    for at in range(10):
        env.wheel(f"tool{at}", "1.0", {f"tool{at}.py": "import setuptools\n" * (at == 9)})
    assert found(env) == [("error", API, "tool9")]
