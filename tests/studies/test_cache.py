"""What runs again, and what doesn't."""

import shutil
import subprocess
import sys
from pathlib import Path

import tacit

MEANS = """
    SCALE = 1.0

    def scaled(x):
        return SCALE * x

    def sample(seed):
        note("sample")
        return {"draws": np.random.default_rng(seed).normal(size=8)}

    def mean(draws, size):
        note("mean", size)
        return scaled(draws[:size].mean())  # A comment.

    class Means(Study):
        seeds = 2
        sizes: tuple[int, ...] = (1, 2)

        def plan(self, plan):
            for seed in range(self.seeds):
                for size in self.sizes:
                    draws = Stage(sample, seed=seed)["draws"]
                    figure(plan, Stage(mean, draws=draws, size=size), seed=seed, size=size)
"""


def test_a_shared_stage_runs_once_and_a_wider_grid_computes_only_what_is_new(lab):
    lab.write(MEANS)
    assert lab.counts() == (6, 0)
    assert lab.notes.count("sample") == 2
    assert list(lab.rows[0]) == ["method", "task", "seed", "metric", "value", "size"]
    before = lab.rows
    assert lab.counts() == (0, 6)
    assert (lab.notes, lab.rows) == ([], before)

    lab.edit("(1, 2)", "(4, 1, 2)")
    lab.edit("    def plan", "    # Lines move.\n\n    def plan")
    lab.edit("A comment", "Another")
    assert lab.counts("--seeds", 3) == (6, 6)
    assert sorted(lab.notes) == ["mean 1", "mean 2", *["mean 4"] * 3, "sample"]
    assert all(row in lab.rows for row in before)


def test_an_edit_recomputes_the_stages_that_reach_it_and_keeps_their_seeds(lab):
    lab.write(MEANS)
    lab.run()
    first = lab.values
    lab.edit("SCALE = 1.0", "SCALE = 2.0")
    assert lab.counts() == (4, 2)
    assert lab.values == [2 * value for value in first]
    lab.edit("SCALE * x", "-x")
    assert lab.counts() == (4, 2)
    lab.edit('note("sample")', 'note("drawing")')
    assert lab.counts() == (6, 0)
    assert lab.values == [-value for value in first]


def test_the_number_of_workers_changes_nothing(lab):
    lab.write(MEANS)
    lab.run(workers=1)
    alone = (lab.out / "results.csv").read_bytes()
    shutil.rmtree(lab.out)
    assert lab.run(workers=2).status == 0
    assert (lab.out / "results.csv").read_bytes() == alone


def test_each_stage_has_a_seed_of_its_own(lab):
    lab.write("""
        def one(seed, setting=0): return seed
        def two(seed): return seed

        class Seeds(Study):
            def plan(self, plan):
                stages = [Stage(one, seed=0), Stage(one, seed=1), Stage(two, seed=0)]
                stages += [Stage(one, seed=0, setting=1), Stage.verbatim(one, seed=7)]
                for index, stage in enumerate(stages):
                    figure(plan, stage, index=index)
    """)
    lab.run()
    assert len({*lab.values, 0, 1}) == 7
    assert lab.values[-1] == 7


def test_files_count_by_their_content(lab):
    (data := lab.folder / "data" / "deep").mkdir(parents=True)
    (data / "a.txt").write_text("1")
    (data / "b.txt").write_text("2")
    lab.write("""
        def total(folder):
            return sum(int(path.read_text()) for path in folder.rglob("*.txt"))

        def single(file):
            return int(file.read_text())

        class Sums(Study):
            data: str = ""

            def plan(self, plan):
                figure(plan, Stage(total, folder=Path(self.data)), metric="total")
                figure(plan, Stage(single, file=Path(self.data, "deep", "a.txt")))
    """)
    assert lab.counts("--data", data.parent) == (2, 0)
    moved = data.parent.rename(lab.folder / "moved")
    (moved / ".DS_Store").write_text("")
    assert lab.counts("--data", moved) == (0, 2)
    (moved / "deep" / "b.txt").write_text("5")
    assert lab.counts("--data", moved) == (1, 1)
    assert lab.values == [6, 1]


def in_new_process(lab, **options):
    command = [sys.executable, "-B", "-m", "tacit", "study", lab.file, "--out", lab.out]
    done = subprocess.run([*command, "--workers", "1"], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_workers_run_the_code_as_it_was_when_the_study_began(lab):
    (lab.folder / "constants.py").write_text("ANSWER = 1\n")
    lab.write("""
        def tamper():
            Path(__file__).with_name("constants.py").write_text("ANSWER = 22\\n")

        def answer(after):
            import constants
            return constants.ANSWER

        class Late(Study):
            def plan(self, plan):
                figure(plan, Stage(answer, after=Stage(tamper)))
    """)
    in_new_process(lab)
    assert lab.values == [1]
    assert "1 computed, 1 reused" in in_new_process(lab)
    assert lab.values == [22]


def test_another_tacit_recomputes(lab, monkeypatch):
    copy = shutil.copytree(Path(tacit.__file__).parent, lab.folder / "site" / "tacit")
    monkeypatch.setenv("PYTHONPATH", str(copy.parent))
    lab.write("""
        def which():
            from tacit.core import version
            return getattr(version, "PATCHED", 0)

        class Which(Study):
            def plan(self, plan):
                figure(plan, Stage(which))
    """)
    in_new_process(lab)
    assert lab.values == [0]
    with (copy / "core" / "version.py").open("a") as file:
        file.write("PATCHED = 1\n")
    in_new_process(lab)
    assert lab.values == [1]


def test_a_damaged_result_is_computed_again(lab):
    lab.write(MEANS)
    lab.run()
    before, (cut, flipped) = lab.rows, sorted(lab.out.glob("stages/sample-*/result"))
    cut.write_bytes(cut.read_bytes()[:-3])
    flipped.write_bytes(flipped.read_bytes()[:-3] + b"bad")
    outcome = lab.run("--json")
    assert outcome.json["computed"] == 2
    assert outcome.err.count("Its stage runs again") == 2
    assert lab.rows == before


def test_a_script_runs_a_study_that_it_defines_itself(lab):
    lab.write(f"""
        import tacit

        class Inline(Study):
            def plan(self, plan):
                for k in (2, 3):
                    figure(plan, Stage(lambda: note("ran") or 1), k=-k)
                    figure(plan, Stage((lambda k: lambda: k * k)(k)), k=k)

        results = tacit.run_study(Inline(), {str(lab.out)!r}, workers=1)
        print([row["value"] for row in results.rows], results.computed)
    """)
    done = subprocess.run([sys.executable, lab.file], capture_output=True, text=True)
    assert done.stdout == "[1.0, 4.0, 1.0, 9.0] 3\n", done.stderr
    assert lab.notes == ["ran"]
