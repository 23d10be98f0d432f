"""What plugstate asks of the environment that it shares with a project."""

import re
import tomllib

from plugstate_cli.local.host import WORKING_MOTO
from tests.support.cli import ROOT

REQUIRED = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]


def test_each_dependency_has_a_lower_bound_and_no_pin():
    assert [each for each in REQUIRED if not re.fullmatch(r"[\w.-]+>=[\d.]+(,<\d+)?", each)] == []


def test_the_versions_of_moto_that_a_refusal_names_are_those_that_are_tested():
    [oldest] = [each for each in REQUIRED if each.startswith("moto>=")]
    [locked] = re.findall(r"(?m)^moto==(\S+)", (ROOT / "requirements/dev.txt").read_text())

    assert f"{oldest},<={locked}" == WORKING_MOTO
