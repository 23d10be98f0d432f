"""A past commit of this git repository, in a temporary folder.

A commit and a file come from a record, which any runner may have written. So both are checked
here, and a missing commit is fetched only from the remote `origin`.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from plugstate._contract.wire.runs import Origin
from plugstate.errors import PlugstateError
from plugstate_cli.output.terminal import warn
from plugstate_cli.process.signals import STOPPER

_FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
# Git sets these for its hooks. With them, it would write a commit into the user's own checkout.
_CHECKOUT_VARIABLES = {"GIT_COMMON_DIR", "GIT_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_WORK_TREE"}


class Repository:
    def __init__(self, folder: Path) -> None:
        """`folder` is anywhere in its checkout."""
        try:
            self.root = Path(_git(folder, "rev-parse", "--show-toplevel"))
        except PlugstateError as error:
            raise PlugstateError(f"--checkout needs a git checkout at {folder}. {error}") from None

    @contextmanager
    def worktree(self, origin: Origin) -> Iterator[Path]:
        """Gives the folder, which holds `origin.file`. It is removed however the block ends."""
        self._get(origin.commit)
        with tempfile.TemporaryDirectory(prefix="plugstate-reap-") as temporary:
            folder = Path(temporary).resolve() / (self.root.name or "checkout")
            try:
                _git(self.root, "worktree", "add", "--detach", str(folder), origin.commit)
                _check_file(folder, origin.file)
                with self._untracked_files_in(folder):
                    yield folder
            finally:
                # Twice --force also removes one that a killed `worktree add` has left locked.
                with STOPPER.shield("the worktree's removal"), suppress(PlugstateError):
                    remove = ["worktree", "remove", "--force", "--force", str(folder)]
                    _git(self.root, *remove, ignores_ctrl_c=True)

    def _get(self, commit: str) -> None:
        if not _FULL_HASH.fullmatch(commit):
            raise PlugstateError("Its commit is not a full hash.")
        if self._has(commit):
            return
        # --depth would make a full clone shallow.
        is_shallow = _git(self.root, "rev-parse", "--is-shallow-repository") == "true"
        depth = ["--depth=1"] if is_shallow else []
        try:
            _git(self.root, "fetch", "--no-tags", *depth, "origin", commit)
        except PlugstateError as error:
            raise PlugstateError(
                f"Its commit is not in this repository, and cannot be fetched from origin. {error}"
            ) from None
        if not self._has(commit):
            raise PlugstateError("Its hash is not that of a commit.")

    def _has(self, commit: str) -> bool:
        try:
            return _git(self.root, "rev-parse", "--verify", f"{commit}^{{commit}}") == commit
        except PlugstateError:
            return False

    @contextmanager
    def _untracked_files_in(self, folder: Path) -> Iterator[None]:
        """Plugs find what `git checkout` would have left in place, such as node_modules or .env."""
        untracked = _git(self.root, "ls-files", "--others", "--directory", "-z").split("\0")
        links = [link for name in filter(None, untracked) for link in self._link(folder, name)]
        try:
            yield
        finally:
            for name in (link.relative_to(folder) for link in links if not link.is_symlink()):
                warn(
                    f"delete {self.root / name} yourself if it is a session's resource. A plug "
                    "removed or replaced only the link to it in the temporary worktree."
                )

    def _link(self, folder: Path, name: str | Path) -> Iterator[Path]:
        link, original = folder / name, self.root / name
        has_place = link.parent.is_dir() and link.parent.resolve().is_relative_to(folder)
        # Python could take another commit's bytecode for this one's.
        if not has_place or os.path.lexists(link) or link.name == "__pycache__":
            return
        if "node_modules" not in Path(name).parts:
            link.symlink_to(original)
            yield link
        elif original.is_dir() and (link.name == "node_modules" or link.name.startswith("@")):
            link.mkdir()
            for package in original.iterdir():
                yield from self._link(folder, Path(name, package.name))
        else:
            link.symlink_to(self._package_for(folder, Path(os.path.realpath(original))))

    def _package_for(self, folder: Path, package: Path) -> Path:
        """An npm workspace's package is a link into the checkout. The commit has its own."""
        if package.is_relative_to(self.root):
            name = package.relative_to(self.root)
            if "node_modules" not in name.parts and (folder / name).exists():
                return folder / name
        return package


def _check_file(folder: Path, file: str) -> None:
    path = Path(os.path.realpath(folder / file))
    if not path.is_relative_to(folder):
        raise PlugstateError("Its file leads out of the checkout.")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for a name that is too long.)
        raise PlugstateError("Its commit has no such file, which may never have been committed.")


def _git(folder: Path, *arguments: str, ignores_ctrl_c: bool = False) -> str:
    """It runs none of the repository's hooks, and asks for no password."""
    env = {name: value for name, value in os.environ.items() if name not in _CHECKOUT_VARIABLES}
    try:
        done = subprocess.run(
            ["git", "-c", f"core.hooksPath={os.devnull}", *arguments],
            cwd=folder,
            env=env | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            start_new_session=ignores_ctrl_c,
            check=False,
        )
    except OSError as error:
        raise PlugstateError(f"Cannot run git: {error.strerror}.") from None
    if done.returncode:
        lines = done.stderr.decode(errors="replace").splitlines() or ["no reason"]
        cause = next((line for line in lines if line.startswith("fatal")), lines[-1])
        raise PlugstateError(f"git says: {cause}")
    return os.fsdecode(done.stdout).removesuffix("\n")
