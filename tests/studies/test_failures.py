"""Stages that raise, workers that die, and studies that are stopped."""

import json
import signal
import subprocess
import sys

import pytest

from tacit.core import storage
from tacit.core.errors import FileError

CHAIN = """
    def first(case):
        note(case)
        if case == "raises" and not Path(LOG).with_name("mended").exists():
            raise ValueError("<b>no good</b>")
        if case == "dies" or (case == "dies once" and open(LOG).read().count(case) == 1):
            os.kill(os.getpid(), signal.SIGKILL)
        print("Noise on standard output.")
        return 1

    def second(x):
        return x + 1

    class Chain(Study):
        cases: tuple[str, ...] = ()

        def plan(self, plan):
            for case in self.cases:
                figure(plan, Stage(second, x=Stage(first, case=case)), task=case)
"""


def test_a_stage_that_raises_is_named_and_the_others_finish(lab):
    lab.write(CHAIN)
    outcome = lab.run("--cases", "raises", "works", "--json")
    assert outcome.status == 1
    found = json.loads(outcome.out)
    error = "ValueError: <b>no good</b>"
    assert found["failures"] == [{"stage": "first(case=raises)", "error": error}]
    assert (found["computed"], found["skipped"]) == (2, 1)
    assert [row["task"] for row in lab.rows] == ["works"]
    page = (lab.out / "report.html").read_text()
    assert "2 of 4 stages are done" in page
    assert "raise ValueError(&quot;&lt;b&gt;no good" in page

    (lab.folder / "mended").touch()
    assert lab.counts("--cases", "raises", "works") == (2, 2)
    assert "incomplete" not in (lab.out / "report.html").read_text()


def test_a_curve_passes_over_a_point_that_is_missing(lab):
    lab.write("""
        def inverse(x):
            return 1 / x

        class Gap(Study):
            def plan(self, plan):
                for x in (-1, 0, 2):
                    figure(plan, Stage(inverse, x=x), x=x)
                plan.curves("Inverse", x="x")
    """)
    assert lab.run().status == 1
    assert [(trace["x"], trace["y"]) for trace in lab.charts[0]["data"]] == [
        ([-1, 2], [-1, 0.5])
    ] * 3


def test_a_killed_workers_stage_runs_again(lab):
    lab.write(CHAIN)
    outcome = lab.run("--cases", "dies once", "works", workers=2)
    assert outcome.status == 0
    assert "first(case=dies once) lost its worker: it got signal 9" in outcome.err
    assert sorted(lab.notes) == ["dies once", "dies once", "works"]
    assert lab.values == [2, 2]


def test_a_stage_that_kills_every_worker_is_given_up(lab):
    lab.write(CHAIN)
    outcome = lab.run("--cases", "dies", "works")
    assert outcome.status == 1
    assert "first(case=dies) failed: Its worker died 3 times" in outcome.err
    assert lab.notes == ["dies"] * 3 + ["works"]
    assert lab.values == [2]


def test_a_result_that_is_not_what_was_planned_is_named(lab):
    lab.write("""
        def give(what):
            return {"mean": float("nan"), "good": 1, "text": "high", **({"x": {1}} if what else {})}

        class Odd(Study):
            def plan(self, plan):
                for name in ("mean", "maen", "text", "good"):
                    figure(plan, Stage(give, what=0)[name], metric=name)
                plan.keep(Stage(give, what=1))
                plan.charts("Charts", Stage(give, what=0)["good"])
    """)
    outcome = lab.run()
    assert outcome.status == 1
    assert "['mean'] can't be reported: Its value must be a finite number" in outcome.err
    assert "has no item 'maen'. Did you mean 'mean'?" in outcome.err
    assert "and is 'high'" in outcome.err
    assert "The result['x'] is a set, which can't be stored" in outcome.err
    assert "Expected a Chart" in outcome.err
    assert lab.values == [1]


def test_a_file_that_changes_during_the_study_is_not_cached_under_its_old_content(lab):
    (lab.folder / "data").write_text("1")
    lab.write("""
        def tamper():
            Path(LOG).with_name("data").write_text("2")

        def read(file, after):
            return int(file.read_text())

        class Changing(Study):
            def plan(self, plan):
                figure(plan, Stage(read, file=Path(LOG).with_name("data"), after=Stage(tamper)))
    """)
    assert "changed while the study ran" in lab.run().err
    assert lab.rows == []


def test_a_full_disk_stops_the_study_and_keeps_what_finished(lab, monkeypatch):
    lab.write(CHAIN)
    atomic_folder = storage.atomic_folder

    def filling(path):
        if path.name.startswith("second"):
            raise FileError(f"Can't write {path}: No space left on device.")
        return atomic_folder(path)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "atomic_folder", filling)
        outcome = lab.run("--cases", "works")
    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert lab.counts("--cases", "works") == (1, 1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_study_leaves_no_worker_and_goes_on_where_it_was(lab, stop):
    lab.write("""
        def step(number):
            note(number)
            while number == 2 and not Path(LOG).with_name("go").exists():
                time.sleep(0.05)
            return number

        class Slow(Study):
            def plan(self, plan):
                for number in range(4):
                    figure(plan, Stage(step, number=number), number=number)
    """)
    command = [sys.executable, "-m", "tacit", "study", lab.file, "--out", lab.out, "--workers", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as study:
        try:
            lab.wait_for(lambda: "2" in lab.notes)
            rival = lab.run()
        finally:
            study.send_signal(stop)
        said = study.communicate(timeout=120)[1]  # The pipe closes once the worker is gone too.
    assert (rival.status, "Another process is working in" in rival.err) == (2, True)
    if stop != signal.SIGKILL:
        assert (study.returncode, lab.values) == (130, [0, 1])
        assert "2 of 4 stages done" in said

    (lab.folder / "go").touch()
    assert lab.counts() == (2, 2)
    assert (lab.notes, lab.values) == (["2", "3"], [0, 1, 2, 3])
