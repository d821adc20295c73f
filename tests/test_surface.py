"""What programs may rely on. `python -m tests.test_surface` adds what is new to the list."""

import dataclasses
import inspect
import pkgutil
import re
from pathlib import Path

import tacit
from tacit.cli import COMMANDS, completion
from tacit.core import registry
from tacit.core.settings import Settings
from tacit.envs import registration
from tacit.studies import catalogue as studies

PINNED = Path(__file__).with_name("surface.txt")
REFERENCE = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
MADE_BY_USERS = ("AsSB3", "DAggerRounds", "Discriminator", "Gauge", "LearntReward", "Objective")


def parameters(function):
    """Those that can be given by position are pinned to it."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    return {p.name if p.kind >= p.KEYWORD_ONLY else f"{i}:{p.name}" for i, p in enumerate(found)}


def members(cls):
    """Those that the manual shows of a class, and the parameters of each that is a method."""
    own = {name for base in cls.__mro__ if "tacit" in base.__module__ for name in vars(base)}
    own |= {f.name for f in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    public = {name for name in own if not name.startswith("_")}
    if listed := re.search(rf"\.{cls.__name__}\n +options:\n +members: \[([^]]*)]", REFERENCE):
        public &= set(re.findall(r"\w+", listed[1]))
    found = {cls.__name__: public}
    for name in public:
        if inspect.isfunction(method := getattr(cls, name, None)) or inspect.ismethod(method):
            found[f"{cls.__name__}.{name}"] = parameters(method)
    return found


def surface():
    found = {"tacit": set(tacit.__all__), "commands": set(COMMANDS)}
    for name in tacit.__all__:
        if inspect.isfunction(value := getattr(tacit, name)):
            found[name] = parameters(value)
        elif (
            inspect.isclass(value) and issubclass(value, Settings) and not inspect.isabstract(value)
        ):
            found[name] = set(value().to_dict())
        elif inspect.isclass(value) and not issubclass(value, BaseException):
            found |= members(value)
    for name in MADE_BY_USERS:
        found[f"{name}()"] = parameters(getattr(tacit, name))
    for command in COMMANDS:
        subject = {"train": ["ppo"], "study": ["imitation"]}.get(command, [])
        found[f"tacit {command}"] = set(completion.flags(command, *subject))
    public = {name for cls, name in registry.by_class().items() if cls in tacit.__all__}
    ids = {*registration.OWN, *registration.HOSTED}
    return found | {"algorithms": public, "studies": set(studies.STUDIES), "environments": ids}


def pinned():
    entries = (line.partition(": ") for line in PINNED.read_text().splitlines())
    return {owner: set(items.split()) for owner, _, items in entries}


def beyond(some, others):
    extra = {owner: items - others.get(owner, set()) for owner, items in some.items()}
    return {owner: items for owner, items in extra.items() if items}


def test_nothing_is_taken_away_or_added_by_accident():
    now, then = surface(), pinned()
    assert not beyond(then, now), "Programs rely on these."
    assert not beyond(now, then), "If these are meant to be public, pin them."


def test_the_reference_shows_every_name_that_is_no_algorithm():
    shown = re.findall(r"^::: .*\.(\w+)$", REFERENCE, re.MULTILINE)
    assert set(tacit.__all__) - {*shown, *registry.by_class()} == {"FQE", "__version__"}


def test_the_paths_that_the_first_reference_showed_still_import():
    assert pkgutil.resolve_name("tacit.runs.run:Run") is tacit.Run
    assert pkgutil.resolve_name("tacit.envs.games.seating:as_pettingzoo") is tacit.as_pettingzoo


def test_tab_completes_commands_algorithms_and_flags(cli, monkeypatch):
    for line, words in {
        "tacit tr": ["train"],
        "tacit train ga": ["gail"],
        "tacit train gail --learner.gam": ["--learner.gamma"],
        "tacit evaluate run --env Acro": ["Acrobot-v1"],
        "tacit inspect some": [],
        "tacit study mine.py --": [],
    }.items():
        monkeypatch.setenv("COMP_LINE", line)
        assert cli("completion", "--words").out.split() == words
    assert cli("completion", "bash").out.startswith("complete ")


if __name__ == "__main__":
    now, then = surface(), pinned()
    merged = {owner: now.get(owner, set()) | then.get(owner, set()) for owner in now | then}
    lines = [f"{owner}: {' '.join(sorted(items))}\n" for owner, items in merged.items() if items]
    PINNED.write_text("".join(sorted(lines)))
