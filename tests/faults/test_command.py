"""Numbers as people write them, and terminals that lack some of Unicode."""

import dataclasses
import io
import sys

import pytest

from tacit.cli import COMMANDS, main
from tacit.cli.parsing import Inline, parse


@dataclasses.dataclass(frozen=True)
class Nested:
    hidden: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True)
class Options:
    steps: int | None = None
    learner: Nested = Nested()
    inline: Inline[Nested] = Nested()


@pytest.mark.parametrize(
    ("word", "number"),
    [
        ("1e6", 1_000_000),
        ("2.5E+5", 250_000),
        ("1_000_000", 1_000_000),
        ("4096.0", 4096),
        ("1e23", 10**23),
        ("9007199254740993", 2**53 + 1),
    ],
)
def test_whole_numbers(word, number):
    flags = [f"--steps={word}", "--learner.hidden", word, "8", "--hidden", word]
    found = parse(Options, "x", flags)
    assert found == Options(number, Nested((number, 8)), Nested((number,)))
    assert type(found.steps) is int


@pytest.mark.parametrize("word", ["1.5", "1e-3", "1e-400", "inf", "nan", "1e999999999", "1M", ""])
def test_other_numbers_are_refused(word, cli):
    outcome = cli("collect", "policy", "--env", "CartPole-v1", "--out", "x", "--seed", word)
    assert outcome.status == 2
    assert "not a whole number" in " ".join(outcome.err.replace("│", " ").replace("|", " ").split())


def test_a_study_takes_them_too(cli):
    assert "at least 1, not 0" in cli("study", "imitation", "--labels", "2e2", "0e0").err


def printed(encoding, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(raw := io.BytesIO(), encoding))
    try:
        status = main(arguments)
    except SystemExit as stop:
        status = stop.code
    assert status == 0
    sys.stdout.flush()
    return raw.getvalue().decode(encoding)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_help_in_a_narrow_encoding(encoding, monkeypatch):
    for command in [*COMMANDS, "train ppo", "train modular-ppo"]:
        assert "usage" in printed(encoding, monkeypatch, *command.split(), "--help")
    assert r"\u03bb" in printed(encoding, monkeypatch, "study", "conventions-arms", "--help")


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [("utf-8", "± 模"), ("cp1252", r"± \u6a21"), ("ascii", r"\xb1 \u6a21"), ("cp932", "± 模")],
)
def test_only_what_an_encoding_lacks_is_escaped(encoding, shown, monkeypatch, tmp_path):
    (file := tmp_path / "± 模.csv").write_text("obs,action,reward\n0.5,1,1\n0.25,0,1\n")
    out = file.with_suffix(".tacit")
    assert shown in printed(encoding, monkeypatch, "convert", str(file), str(out))


def test_a_stage_may_print_anything(monkeypatch, tmp_path, cli):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    (tmp_path / "loud.py").write_text(
        "from tacit.studies import Stage, Study\n"
        "class Loud(Study):\n"
        "    def plan(self, plan): plan.keep(Stage(lambda: print(chr(955))))\n"
    )
    assert cli("study", tmp_path / "loud.py", "--out", tmp_path / "out").status == 0
