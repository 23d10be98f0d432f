"""Which data folder a command uses, and whether it may make a store there.

A new store has no records, so a run on the wrong one creates every resource a second time.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from plugstate.errors import PlugstateError
from plugstate_cli.output.terminal import say, warn

if TYPE_CHECKING:
    from plugstate_cli.local.folder import DataFolder

DEFAULT_NAME = ".plugstate"
DATA_VARIABLE = "PLUGSTATE_DATA"
URL_VARIABLE = "PLUGSTATE_URL"


class Location(NamedTuple):
    path: Path
    refusal: str | None
    """Why no store may be made there, and what to do instead."""

    def make_store(self, folder: "DataFolder") -> None:
        if self.refusal:
            raise PlugstateError(f"There is no local store in {self.path}. {self.refusal}")
        if folder.make_store():
            say(f"made a new local store in {self.path}")

    @contextmanager
    def passed_on(self) -> Iterator[None]:
        """Make the `plugstate` calls of COMMAND and of plugs use this folder too."""
        before = os.environ.get(DATA_VARIABLE)
        os.environ[DATA_VARIABLE] = str(self.path)
        try:
            yield
        finally:
            os.environ.pop(DATA_VARIABLE, None)
            if before is not None:
                os.environ[DATA_VARIABLE] = before


def locate(data: Path | None, file: Path | None, *, may_make: bool) -> Location:
    """The path is absolute, so it stays right when a plug or COMMAND changes folder."""
    refusal = None
    if data is None and os.environ.get(URL_VARIABLE) == "":
        refusal = (
            f"{URL_VARIABLE} is empty, as an unset CI secret leaves it, so none was made. Set it "
            "to the API's URL. For a local store, unset it or give --data."
        )
    elif not may_make:
        refusal = (
            "This command makes none; `plugstate run` does. Go to the folder of your runs, or give "
            "--data or --url."
        )
    try:
        return Location((data or _default(file)).resolve(), refusal)
    except (OSError, RuntimeError) as error:  # The working folder is gone, or links form a loop.
        raise PlugstateError(f"Cannot find the data folder: {error}. Give --data.") from error


def split_scope(url: str) -> tuple[str, str | None]:
    """The stack's own URL, and the scope if `url` is a scope's."""
    scoped = re.fullmatch(r"(.+)/scopes/([^/]+)/*", url)
    return (scoped[1], scoped[2]) if scoped else (url, None)


def session_in_scope(url: str, name: str) -> str:
    """An id for a new session. At a scope's URL, it must begin with the scope."""
    _, scope = split_scope(url)
    return f"{scope}/{name}" if scope else name


def project_folder(flags: Sequence[str], file: str = "blaise.yml") -> Path | None:
    """The folder in which a suggested command finds `file`. `flags` pick the stack.

    That is the folder of a local stack in its default place, or else the working folder.
    """
    folders = [Path()]
    match flags:
        case ["--data", data] if Path(data).name == DEFAULT_NAME:
            folders.insert(0, Path(data).parent)
    return next((each.absolute() for each in folders if (each / file).is_file()), None)


def _default(file: Path | None) -> Path:
    here = Path(DEFAULT_NAME)
    beside = file.parent / DEFAULT_NAME if file else here
    if not beside.exists():
        return here
    if not here.exists():
        return beside
    if not here.samefile(beside):
        warn(
            f"using the local store in {here.resolve()}, not the one beside {file}. Give --data to "
            "choose."
        )
    return here
