"""Where a blaise.yml came from: the commit of its git checkout, and its path within that."""

import os
import subprocess
from pathlib import Path

from plugstate._contract.wire.runs import Origin, ReportedOrigin

_TIMEOUT_SECONDS = 5


def origin_of(file: Path) -> Origin | None:
    """None outside a checkout, before its first commit, and where git is missing or refuses."""
    # If the file itself is a link, it is not followed: plugs are found from the link's folder.
    folder = os.path.realpath(file.parent)
    # Git sets GIT_DIR and the like for its hooks, and they may name another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        answer = subprocess.run(
            ["git", "-C", folder, "rev-parse", "HEAD", "--show-prefix"],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
        commit, prefix = answer.stdout.decode().removesuffix("\n").split("\n", 1)
        # An origin that the service would refuse must not keep the run from starting.
        checked = ReportedOrigin(commit=commit, file=prefix + file.name)
    except (OSError, subprocess.SubprocessError, ValueError):
        return None
    return Origin.model_construct(commit=checked.commit, file=checked.file)
