import csv
import json
import re
import textwrap
import time

import pytest

HEADER = """\
import os, signal, time
from pathlib import Path

import numpy as np

from tacit.studies import Stage, Study, setting

LOG = {log!r}


def note(*words):
    with open(LOG, "a") as log:
        print(*words, file=log)


def figure(plan, value, **labels):
    plan.record(value, **{{"method": "m", "task": "t", "seed": 0, "metric": "x", **labels}})

"""


class Lab:
    """A study in a Python file, whose stages can `note` that they ran. None imports JAX."""

    def __init__(self, folder, cli):
        self.folder, self._cli = folder, cli
        self.file, self.out, self._log = folder / "mine.py", folder / "out", folder / "log"
        self._log.touch()

    def write(self, source):
        self.file.write_text(HEADER.format(log=str(self._log)) + textwrap.dedent(source))

    def edit(self, old, new):
        assert old in self.file.read_text()
        self.file.write_text(self.file.read_text().replace(old, new))

    def run(self, *flags, workers=1):
        self._log.write_text("")
        return self._cli("study", self.file, "--out", self.out, "--workers", workers, *flags)

    def counts(self, *flags):
        found = self.run("--json", *flags).json
        return found["computed"], found["reused"]

    @property
    def notes(self):
        return self._log.read_text().splitlines()

    @property
    def rows(self):
        with (self.out / "results.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    @property
    def values(self):
        return [float(row["value"]) for row in self.rows]

    @property
    def charts(self):
        page = (self.out / "report.html").read_text(encoding="utf-8")
        return json.loads(re.search(r"^(\[.*\])\.forEach\(\(figure", page, re.MULTILINE)[1])

    @staticmethod
    def wait_for(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.fixture
def lab(tmp_path, cli):
    return Lab(tmp_path, cli)
