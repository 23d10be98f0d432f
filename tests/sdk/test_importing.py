"""Importing plugs into a process that has other things to do."""

import builtins
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from plugstate import RunFailed
from plugstate._config.blaise import open_setup
from plugstate.testing import PlugHarness

DB = """
import acme_provider
from plugstate import Plug

plug = Plug("acme/db")

def double(number):
    return acme_provider.double(number)

@plug.on_load
def load(ctx):
    import acme_late.names
    ctx.agent.env["SEEN"] = f"{acme_provider.NAME} {acme_late.names.NAME}"
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in [name for name in sys.modules if name.startswith("acme_")]:
        del sys.modules[name]


def checkout(folder, use="plugs/db.py", **others):
    files = {
        "blaise.yml": f"setup: [use: {use}]",
        "plugs/db.py": DB,
        "plugs/acme_provider.py": f"NAME = {folder.name!r}\ndef double(n): return 2 * n",
        "plugs/acme_late/names.py": "from acme_provider import NAME",
        **others,
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "blaise.yml"


def seen(entry):
    return PlugHarness(entry.plug).session().env["SEEN"]


def read(path, embedded=True):
    with open_setup(path, embedded=embedded) as [entry]:
        return seen(entry)


def test_embedding_leaves_the_import_system_as_it_was(tmp_path):
    read(checkout(tmp_path / "warm"))
    before = list(sys.path), list(sys.meta_path), set(sys.modules)

    with open_setup(checkout(tmp_path / "a"), embedded=True) as [entry]:
        assert seen(entry) == "a a"
        assert sys.path == before[0]
        assert "acme_provider" not in sys.modules

    assert (sys.path, sys.meta_path, set(sys.modules)) == before


def test_checkouts_with_the_same_file_names_run_side_by_side(tmp_path):
    paths = [checkout(tmp_path / name) for name in ("a", "b.1", "é c%41")] * 3
    all_open = threading.Barrier(len(paths), timeout=60)

    def session(path):
        with open_setup(path, embedded=True) as [entry]:
            all_open.wait()
            return seen(entry)

    with ThreadPoolExecutor(len(paths)) as pool:
        results = list(pool.map(session, paths))

    assert results == [f"{path.parent.name} {path.parent.name}" for path in paths]


def test_the_command_line_keeps_two_folders_apart_too(tmp_path):
    results = [read(checkout(tmp_path / name), embedded=False) for name in "aba"]

    assert results == ["a a", "b b", "a a"]


def test_a_plug_that_was_broken_and_is_fixed_is_read_again(tmp_path):
    path = checkout(tmp_path / "a", **{"plugs/acme_provider.py": "import nothing_like_it"})
    with pytest.raises(RunFailed, match=r"nothing_like_it.* \(acme_provider\.py:1\)"):
        read(path)

    assert read(checkout(tmp_path / "a")) == "a a"


# Earlier tests of this process may have left threads.
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_can_call_the_plugs_functions(tmp_path, method):
    with open_setup(checkout(tmp_path / "a"), embedded=True) as [entry]:
        module = entry.plug._hooks["on_load"].__globals__
        with multiprocessing.get_context(method).Pool(1) as pool:
            for double in (module["double"], module["acme_provider"].double):
                assert pool.apply_async(double, [2]).get(60) == 4


@pytest.mark.parametrize(
    ("use", "others"),
    [
        ("plugs/db.v2.py", {"plugs/db.v2.py": DB}),
        ("plugs/db.py", {"plugs/db/__init__.py": ""}),
        ("plugs/tabnanny.py", {"plugs/tabnanny.py": "from tabnanny import check" + DB}),
        ("plugs/db.py", {"plugs/json.py": "", "plugs/db.py": "from json import loads" + DB}),
        (
            "plugs/db.py",
            {"plugs/colorsys/x": "", "plugs/db.py": "from colorsys import ONE_THIRD" + DB},
        ),
        (
            "acme_app.db",
            {
                "acme_app/db.py": "from plugs.db import plug",
                "acme_provider.py": "NAME = 'a'",
                "acme_late/names.py": "NAME = 'a'",
            },
        ),
    ],
    ids=[
        "a dot",
        "a package of its name",
        "a library's name",
        "a loaded one's",
        "data",
        "a module",
    ],
)
def test_a_name_means_what_its_author_expects(tmp_path, use, others):
    assert read(checkout(tmp_path / "a", use, **others)) == "a a"


def test_a_module_that_the_program_has_imported_is_not_copied(tmp_path):
    path = checkout(tmp_path / "a")
    sys.path.append(str(tmp_path / "a/plugs"))
    __import__("acme_provider").NAME = "patched"

    assert read(path) == "patched patched"


BY_STRING = """
import importlib, logging, pkgutil
from importlib import import_module
from plugstate import Plug

plug = Plug("acme/p")
at_import = {0}

@plug.on_load
def load(ctx):
    import acme_provider, acme_late.names
    in_hook = {1}
    assert at_import is in_hook and in_hook in (acme_provider, acme_late.names)
    ctx.agent.env["SEEN"] = in_hook.NAME
"""


def two_folders(tmp_path, plug, **others):
    for name in "ab":
        files = {"plugs/db.py": plug, "plugs/acme_late/__init__.py": ""}
        checkout(tmp_path / name, **files, **(others if name == "b" else {}))
    (tmp_path / "blaise.yml").write_text("setup: [use: a/plugs/db.py, use: b/plugs/db.py]")
    return tmp_path / "blaise.yml"


@pytest.mark.parametrize("embedded", [False, True], ids=["command", "embedded"])
@pytest.mark.parametrize(
    ("at_import", "in_hook"),
    [
        ("importlib.import_module('acme_provider')",) * 2,
        ("import_module('acme_late.names')",) * 2,
        ("__import__('acme_provider')",) * 2,
        ("pkgutil.resolve_name('acme_provider:')", "acme_provider"),
        ("pkgutil.resolve_name('acme_late.names:')", "acme_late.names"),
    ],
)
def test_an_import_by_a_string_gives_each_plug_its_own_module(
    tmp_path, embedded, at_import, in_hook
):
    path = two_folders(tmp_path, BY_STRING.format(at_import, in_hook))

    with open_setup(path, embedded=embedded) as entries:
        assert [seen(entry) for entry in entries] == ["a", "b"]


def test_under_the_command_a_library_finds_any_module_whose_name_no_other_has(tmp_path):
    path = two_folders(tmp_path, DB, **{"plugs/acme_settings.py": "from acme_provider import NAME"})

    with open_setup(path):
        assert __import__("acme_settings").NAME == "b"


def test_a_third_folder_keeps_a_name_that_only_the_second_also_has(tmp_path):
    two_folders(tmp_path, DB, **{"plugs/acme_settings.py": "NAME = 'b'"})
    (tmp_path / "c").mkdir()
    for name, text in {
        "c/acme_settings.py": "NAME = 'c'",
        "c/acme_helper.py": "def name():\n    from acme_settings import NAME\n    return NAME",
        "c/acme_third.py": "import acme_helper, plugstate\nplug = plugstate.Plug('p')\n"
        "plug.on_load(lambda ctx: ctx.agent.env.update(SEEN=acme_helper.name()))",
        "blaise.yml": "setup: [use: a/plugs/db.py, use: b/plugs/db.py, use: c/acme_third.py]",
    }.items():
        (tmp_path / name).write_text(text)

    with open_setup(tmp_path / "blaise.yml") as entries:
        assert [seen(entry) for entry in entries] == ["a a", "b b", "c"]


def load_hook(tmp_path, body):
    text = (
        f"from plugstate import Plug\nplug = Plug('p')\n@plug.on_load\ndef load(ctx):\n    {body}"
    )
    return checkout(tmp_path, **{"plugs/db.py": text})


def test_a_plug_sees_what_is_added_to_the_builtins(tmp_path):
    body = "import gettext; gettext.install('acme'); ctx.agent.env['SEEN'] = _('hello')"

    try:
        assert read(load_hook(tmp_path, body)) == "hello"
    finally:
        vars(builtins).pop("_", None)


def test_a_plug_sees_a_patched_builtin_only_while_it_is_patched(tmp_path):
    path = load_hook(tmp_path, "ctx.agent.env['SEEN'] = open(__file__).readline()")

    with open_setup(path, embedded=True) as [entry]:
        with mock.patch("builtins.open", mock.mock_open(read_data="patched")):
            assert seen(entry) == "patched"
        with pytest.warns(ResourceWarning):
            assert seen(entry) == "from plugstate import Plug\n"


def test_a_plug_can_copy_and_pickle_what_needs_a_builtin(tmp_path):
    body = "import pickle; ctx.agent.env['SEEN'] = pickle.loads(pickle.dumps('a'.upper))()"

    assert read(load_hook(tmp_path, body)) == "A"


def test_a_plugs_logger_is_not_under_plugstates(tmp_path):
    body = "import logging; ctx.agent.env['SEEN'] = logging.getLogger(__name__).name"

    assert read(load_hook(tmp_path, body)).partition(".")[0] != "plugstate"


@pytest.mark.parametrize(
    ("mark", "advice"),
    [
        ("uv-receipt.toml", "uv tool gave it an environment of its own"),
        ("pipx_metadata.json", "pipx gave it an environment of its own"),
        ("pyvenv.cfg", "install it into {prefix}"),
    ],
)
def test_a_missing_library_is_put_down_to_the_environment(tmp_path, monkeypatch, mark, advice):
    path = checkout(tmp_path, **{"plugs/acme_provider.py": "import nothing_like_it", mark: ""})
    monkeypatch.setattr(sys, "prefix", str(tmp_path))

    with pytest.raises(RunFailed, match="nothing_like_it") as failure:
        read(path)

    assert advice.format(prefix=tmp_path) in str(failure.value)
