"""Finding the study that a user names: a shipped one, a Python file or a TOML file."""

import contextlib
import hashlib
import importlib.util
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from tacit.core import storage
from tacit.core.errors import FileError, SettingError, TacitError, suggest
from tacit.core.storage import PathLike
from tacit.studies import code
from tacit.studies.plan import Study

STUDIES = {
    "imitation": "tacit.studies.shipped.imitating:Imitation",
    "one-demonstration": "tacit.studies.shipped.one_demonstration:OneDemonstration",
    "people": "tacit.studies.shipped.people:People",
    "bail": "tacit.studies.shipped.learning_from_logs:LearningFromLogs",
    "improve": "tacit.studies.shipped.improving:Improving",
    "few-shot-jungle": "tacit.studies.shipped.few_shot_jungle:FewShotJungle",
    "meta-airl": "tacit.studies.shipped.related_tasks:MetaAIRLStudy",
    "related-tasks": "tacit.studies.shipped.across_simulators:RelatedTasks",
    "conventions-arms": "tacit.studies.shipped.conventions_games:ConventionsArms",
    "conventions-blocks": "tacit.studies.shipped.conventions_games:ConventionsBlocks",
    "conventions-hanabi": "tacit.studies.shipped.conventions_games:ConventionsHanabi",
    "overcooked": "tacit.studies.shipped.cooking:Cooking",
    "epidemic": "tacit.studies.shipped.epidemic:EpidemicStudy",
}
"""Every shipped study, by the name that `tacit study` takes. Listing one here is all it needs."""


def find(name: str) -> type[Study]:
    cls: type[Study] = pkgutil.resolve_name(STUDIES[name])
    return cls


def name_of(study: Study) -> str:
    cls = type(study)
    shipped = {path: name for name, path in STUDIES.items()}
    return shipped.get(f"{cls.__module__}:{cls.__name__}", cls.__name__)


def load(given: PathLike, *, allow_code: bool = False) -> Study:
    """The study with its default settings."""
    if isinstance(given, str) and given in STUDIES:
        return find(given)()
    if not isinstance(given, str | os.PathLike):
        raise SettingError(f"Expected a Study, a study's name or its file, not {given!r}.")
    name = os.fspath(given)
    if (suffix := Path(name).suffix.lower()) not in (".py", ".toml"):
        raise SettingError(
            f"There is no study {name!r}. {suggest(name, STUDIES)} "
            "The name of your own study's file must end in .toml or .py."
        )
    if (path := storage.existing(given)).is_dir():
        raise FileError(f"{given} is a folder. Give the study's file.")
    if suffix == ".toml":
        from tacit.studies import toml  # It imports JAX, which a study in Python may not need.

        return toml.read(path, allow_code=allow_code)
    with located():
        return _from_python(path.absolute())


@contextlib.contextmanager
def located() -> Iterator[None]:
    """Turn what goes wrong in the user's code into an error that names their file and line."""
    try:
        yield
    except SyntaxError as error:
        raise FileError(f"{error.filename}, line {error.lineno}: {error.msg}.") from error
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        tacit = str(Path(__file__).parents[1]) + os.sep
        own = [
            f for f in frames if code.is_own_file(f.filename) and not f.filename.startswith(tacit)
        ]
        if not own:
            raise
        where = f"{own[-1].filename}, line {own[-1].lineno}"
        if isinstance(error, TacitError):
            raise type(error)(f"{where}: {error}") from error
        raise SettingError(f"{where}: {type(error).__name__}: {error}") from error


def _from_python(path: Path) -> Study:
    name = f"_study_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    with storage.damaged(path):
        text = path.read_bytes()
    if b"\0" in text:
        raise FileError(f"Python can't read {path}. Save it as UTF-8.")
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None:
        raise FileError(f"Python can't import {path}. Its name must end in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # For the modules beside it.
    # Not through the loader, whose cache misses an edit made within a second of the last run.
    exec(compile(text, path, "exec"), vars(module))
    found = [v for v in vars(module).values() if isinstance(v, type) and issubclass(v, Study)]
    found = [cls for cls in dict.fromkeys(found) if cls.__module__ == name]
    found = [cls for cls in found if not any(cls in other.__mro__[1:] for other in found)]
    if len(found) != 1:
        has = " and ".join(cls.__name__ for cls in found) or "none"
        raise FileError(f"{path} must define one subclass of tacit.studies.Study. It has {has}.")
    try:
        return found[0]()
    except TypeError as error:
        raise SettingError(f"{path}: {error}. Give every setting a default.") from error
