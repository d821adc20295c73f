"""Mistakes in a Python study or its flags are named before any work."""

import sys

import pytest

import tacit

STUDY = """
    import threading

    def work(size, seed=0, extra=None):
        note("ran")
        return size

    class Mine(Study):
        size: int = setting(1, "A size.", at_least=1)
        quick = {{"size": 2, "seeds": 1}}

        def plan(self, plan):
            figure(plan, Stage(work, size=self.size), seeds=self.seeds)
            {line}
"""


def refused(lab, outcome):
    assert (outcome.status, lab.notes, lab.out.exists()) == (2, [], False)
    assert "Traceback" not in outcome.err
    return outcome.err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Stage(work, sise=1)", "line 32: work has no argument 'sise'. Did you mean 'size'?"),
        ("Stage(work)", "missing a required argument: 'size'"),
        ("Stage(3)", "must be a function"),
        ("Stage(work, size=1, seed=-1)", "seed must be at least 0"),
        ("Stage(work, size=Path('absent.npz'))", "There is no file or folder absent.npz"),
        ("plan.keep(Stage(work, size=threading.Lock()))", "can't be sent to a worker"),
        ("list(Stage(work, size=1))", "is not known while planning"),
        ("figure(plan, 2.0, seeds=self.seeds)", "Two figures have"),
        ("figure(plan, 'high')", "must be a finite number"),
        ("plan.curves('C', x='seads')", "needs a column 'seads'. Did you mean 'seeds'?"),
        ("plan.table('T', task='other')", "which no figure has"),
        ("figure(plan, 1.0, metric='y'); plan.table('T')", "would average ['x', 'y']"),
        ("undefined", "mine.py, line 32: NameError"),
        ("(", "mine.py, line 32: '(' was never closed"),
    ],
)
def test_a_mistake_in_the_plan(lab, line, message):
    lab.write(STUDY.format(line=line))
    assert message in refused(lab, lab.run())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "must define one subclass of tacit.studies.Study. It has none"),
        ("class A(Study): pass\nclass B(Study): pass", "It has A and B"),
        ("class A(Study): pass", "needs a method plan"),
        ("class A(Study):\n def plan(self, plan): pass", "plans nothing"),
        ("class A(Study):\n workers: int = 1", "workers is an option of every study"),
        ("class A(Study):\n size: int", "Give every setting a default"),
        ("import absent_module", "line 19: ModuleNotFoundError"),
    ],
)
def test_a_file_that_is_no_study(lab, source, message):
    lab.write(source)
    assert message in refused(lab, lab.run())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seeds", 0], "seeds must be at least 1"),
        (["--size", 0], "size must be at least 1"),
        (["--sise", 2], "--sise"),
        (["--workers", 0], "workers must be at least 1"),
        (["--ray", "local"], "--workers or --ray, not both"),
    ],
)
def test_a_bad_flag(lab, flags, message):
    lab.write(STUDY.format(line=""))
    assert message in refused(lab, lab.run(*flags))


def test_flags_overrule_quick(lab):
    lab.write(STUDY.format(line=""))
    lab.run("--quick", "--seeds", 3)
    assert (lab.values, lab.rows[0]["seeds"]) == ([2], "3")
    assert "quick run" in (lab.out / "report.html").read_text()


def test_an_unknown_study(cli):
    assert "Did you mean 'imitation'?" in cli("study", "imitaton").err
    assert "There is no file or folder absent.toml" in cli("study", "absent.toml").err
    assert "Name the study first" in cli("study", "--quick").err


def test_without_ray_the_install_line_is_given(lab, monkeypatch):
    lab.write(STUDY.format(line=""))
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(tacit.TacitError, match=r"pip install 'tacit-rl\[ray\]'"):
        tacit.run_study(lab.file, lab.out, ray="local")
    assert not lab.out.exists()


def test_a_folder_that_holds_something_else_is_left_alone(lab):
    lab.write(STUDY.format(line=""))
    lab.out.mkdir()
    (lab.out / "results.csv").write_text("precious")
    assert "holds other files" in lab.run().err
    (lab.out / "results.csv").unlink()
    lab.run()
    lab.edit("class Mine", "class Other")
    assert "holds the study Mine, not Other" in lab.run("--size", 5).err
    assert lab.values == [1]
