"""Reading blaise.yml into checked entries. Each refusal names the entry and the cause."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from plugstate._config.entries import CheckedEntry, check_moves, make_entry
from plugstate._config.importing import PlugImporter
from plugstate._config.loading import PlugLoader
from plugstate._config.variables import check_filled_in
from plugstate._config.yaml_file import TEXT_KEYS, parse, point_at_no_break_space, read_bytes
from plugstate._plugs.plug import Plug
from plugstate.errors import RunFailed

_FILE_KEYS = ("version", "setup")
_ENTRY_KEYS = ("id", "use", "with", "moved_from")


@contextmanager
def open_setup(path: Path, *, embedded: bool = False) -> Iterator[list[CheckedEntry]]:
    """The file's entries. Their plugs can be used, for any number of runs, until the block ends.

    `embedded` is for a process that is someone else's: `sys.path` is then left alone.
    """
    with ExitStack() as cleanup:
        yield _read_setup(path, cleanup, embedded)


def _read_setup(path: Path, cleanup: ExitStack, embedded: bool) -> list[CheckedEntry]:
    with _refused_at(str(path)):
        content = read_bytes(path)
    hint = point_at_no_break_space(content)
    with _refused_at(str(path), hint):
        items = _setup_items(parse(content, os.environ))
    names = [f"{path}, {_name_item(number, item)}" for number, item in enumerate(items, start=1)]
    # The whole file is checked before any plug's code runs.
    for index, (name, item) in enumerate(zip(names, items, strict=True)):
        with _refused_at(name, hint):
            _check_item(item, earlier=items[:index])
    entries = []
    base = path.absolute().parent
    loader = PlugLoader(base, PlugImporter(base, cleanup, embedded=embedded), cleanup)
    for name, item in zip(names, items, strict=True):
        with _refused_at(name, hint):
            entries.append(_make_entry(loader.load(item["use"]), item))
    with _refused_at(str(path)):
        check_moves(entries)
    return entries


@contextmanager
def _refused_at(place: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except RunFailed as failure:
        failure.args = (f"{place}: {failure}{hint} No run was started.",)
        raise


def _make_entry(plug: Plug[Any, Any], item: Mapping[str, Any]) -> CheckedEntry:
    id, moved_from = item.get("id"), item.get("moved_from")
    return check_filled_in(
        item.get("with"),
        lambda inputs: make_entry(plug, id=id, inputs=inputs, moved_from=moved_from),
    )


def _setup_items(document: object) -> list[Any]:
    if document is None:
        return []
    if not isinstance(document, Mapping):
        raise RunFailed("it must be a mapping with `version: 1` and a `setup` list.")
    _check_keys(document, _FILE_KEYS)
    if document.get("version", 1) not in (1, "1"):
        raise RunFailed("its version is not 1, the only one that this plugstate reads.")
    items = document.get("setup")
    if items is not None and not isinstance(items, list):
        raise RunFailed("setup must be a list: start each entry with `- `.")
    return items or []


def _name_item(number: int, item: object) -> str:
    known = item if isinstance(item, Mapping) else {}
    labels = (
        f' ({key} "{known[key]}")' for key in ("id", "use") if isinstance(known.get(key), str)
    )
    return f"setup entry {number}{next(labels, '')}"


def _check_item(item: object, earlier: list[Any]) -> None:
    if not isinstance(item, Mapping):
        raise RunFailed("it must be a mapping, such as `use: ./plugs/my_plug.py`.")
    _check_keys(item, _ENTRY_KEYS)
    if not item.get("use"):
        raise RunFailed("it has no `use`. Name the plug's file or module there.")
    for key in TEXT_KEYS:
        if not isinstance(item.get(key), str | None):
            raise RunFailed(f"its {key} must be text.")
    ids = [other.get("id") for other in earlier]
    if item.get("id") is not None and item["id"] in ids:
        raise RunFailed(
            f"the id is used twice, here and by entry {ids.index(item['id']) + 1}. State is kept "
            "by id, so give each entry its own."
        )


def _check_keys(mapping: Mapping[Any, Any], known: tuple[str, ...]) -> None:
    for key in map(str, mapping):
        if key not in known:
            import difflib  # Only a file with a mistake needs it.

            close = difflib.get_close_matches(key.lower(), known, n=1)
            advice = f'Did you mean "{close[0]}"?' if close else f"The keys are {', '.join(known)}."
            raise RunFailed(f'unknown key "{key}". {advice}')
