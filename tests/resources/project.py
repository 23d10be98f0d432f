"""A blaise.yml, and the edits that people make to it."""

import json
from dataclasses import dataclass
from pathlib import Path

from plugstate._config.entries import Entry, check_entries
from tests.resources.plugs import TYPESCRIPT, VERSIONS, build

_IDS = ["a", "b", "c", "d"]
_FIXED_ID = "found"
"""The plug that looks adopts all that the provider has of its kind, so it gets only one record."""


@dataclass
class Line:
    id: str
    style: str
    region: str = "east"
    version: str = "first"
    moved_from: str | None = None

    @property
    def plug(self):
        return f"acme/{self.style}"

    def change_region(self):
        self.region = "west" if self.region == "east" else "east"

    def source(self):
        if self.style in TYPESCRIPT:
            source = Path(__file__).with_name("plugs.ts").read_text()
            return f"{source}export default {self.style};\n"
        call = f"build({self.style!r}, {self.version!r})"
        return f"from tests.resources.plugs import build\nplug = {call}\n"

    def entry(self):
        plug, item = build(self.style, self.version), self.item()
        return Entry(plug, id=self.id, inputs=item["with"], moved_from=item["moved_from"])

    def item(self):
        # The plug whose inputs are a mapping leaves its default out.
        is_default = (self.style, self.region) == ("by_inputs", "east")
        return {
            "id": self.id,
            "use": f"./{self.style}_{self.version}.{'mts' if self.style in TYPESCRIPT else 'py'}",
            "with": {} if is_default else {"region": self.region},
            "moved_from": None if self.version == "stateless" else self.moved_from,
        }


class Project:
    """Each edit says whether it could be made."""

    def __init__(self, folder, random, styles, *, known_styles):
        self.file = folder / "blaise.yml"
        self._known_styles = known_styles
        self._saved = None
        self.lines = []
        self._random = random
        self._removed = []
        for style in styles:
            self.add(style)

    def entries(self):
        """What loading the file gives. Loading it would take most of a step's time."""
        return check_entries(line.entry() for line in self.lines)

    def save(self):
        for line in self.lines:
            path = self.file.parent / line.item()["use"]
            if not path.exists():
                path.write_text(line.source())
        setup = [line.item() for line in self.lines]
        if setup != self._saved:  # An audit may be reading the file.
            self.file.write_text(json.dumps({"version": 1, "setup": setup}))
            self._saved = setup

    def add(self, style=None):
        style = style or self._random.choice(self._unused_styles())
        if id := _FIXED_ID if style == "looks" else self._free_id():
            self.lines.insert(self._random.randint(0, len(self.lines)), Line(id, style))
        return bool(id)

    def remove(self):
        if can := len(self.lines) > 1:
            self._removed.append(self.lines.pop(self._random.randrange(len(self.lines))))
        return can

    def put_back(self):
        for line in reversed(self._removed):
            if line.style in self._unused_styles() and self._is_free(line.id):
                self.lines.append(Line(line.id, line.style, line.region, line.version))
                return True
        return False

    def replace(self):
        if line := self._renamable():
            self._removed.append(Line(**vars(line)))
            style = self._random.choice([each for each in self._unused_styles() if each != "looks"])
            line.style, line.version, line.moved_from = style, "first", None
        return bool(line)

    def rename(self, *, moves=False):
        line, id = self._renamable(), self._free_id()
        if line and id:
            line.id, line.moved_from = id, line.id if moves else None
        return bool(line and id)

    def rename_with_moved_from(self):
        return self.rename(moves=True)

    def change_inputs(self):
        for line in self._random.sample(self.lines, min(2, len(self.lines))):
            line.change_region()
        return True

    def upgrade(self):
        return self._change_version(lambda now: VERSIONS[now + 1 :])

    def roll_back(self):
        return self._change_version(lambda now: VERSIONS[:now])

    def _change_version(self, choices):
        for line in self.lines:
            if line.style == "safe" and (versions := choices(VERSIONS.index(line.version))):
                line.version = self._random.choice(versions)
                return True
        return False

    def _unused_styles(self):
        used = {line.style for line in self.lines}
        return [style for style in self._known_styles if style not in used]

    def _is_free(self, id):
        return all(line.id != id for line in self.lines)

    def _free_id(self):
        return self._random.choice([id for id in _IDS if self._is_free(id)] or [None])

    def _renamable(self):
        return self._random.choice([each for each in self.lines if each.id != _FIXED_ID] or [None])
