"""What stages may return, and how it reaches results.csv and the report."""

import html

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tacit
from tacit.report.study_page import estimate
from tacit.studies import artifacts

NESTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["file", "dict", "array", 1, (1, 2)]), inner)
    ),
    max_leaves=8,
)


@given(NESTS)
@settings(max_examples=50, deadline=None)
def test_a_result_comes_back_as_it_was(tmp_path_factory, value):
    artifacts.write(folder := tmp_path_factory.mktemp("result"), value)
    assert repr(artifacts.read(folder)) == repr(value)


def test_episodes_are_ordinary_files_and_a_part_needs_only_its_own(tmp_path):
    data = tacit.Episodes.from_arrays(np.eye(3), np.arange(3))
    made = {"result": data, "../sets": [data, data], "grid": np.eye(2, dtype="f4")}
    artifacts.write(tmp_path, made)
    _, file = artifacts.files(tmp_path, ["../sets", -1])
    assert file.parent == tmp_path
    assert tacit.load(file).fingerprint() == data.fingerprint()
    assert artifacts.read(tmp_path, ["result"]).steps == 3
    assert len(artifacts.files(tmp_path, ["grid"])) == 1
    assert artifacts.read(tmp_path, ["grid", 1]).tobytes() == np.float32([0, 1]).tobytes()


def rows(*by_seed):
    return [{"seed": seed, "value": v} for seed, values in enumerate(by_seed) for v in values]


def test_the_interval_is_the_bootstraps():
    # The mean of ten draws from {0, 1} is binomial: P(≤1) is 1.1%, and P(≤2) is 5.5%.
    assert estimate(rows(*[[0], [1]] * 5)) == pytest.approx((0.5, 0.2, 0.8, 10))


def test_seeds_are_the_unit_and_one_that_lacks_a_figure_is_left_out():
    assert estimate(rows([0, 2], [2, 4], [100, None])) == (2, 1, 3, 2)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (rows([1], [2]), "1.5 [1, 2] (n=2)"),
        (rows([12345.6]), "12,346 (n=1)"),
        ([{"seed": None, "value": 73.0633}], "73.06"),
        (rows([None]), "missing"),
    ],
)
def test_a_figure_says_what_it_rests_on(given, shown):
    assert str(estimate(given)).split() == shown.split()


def test_the_report_has_tables_curves_and_charts(lab, cli):
    lab.write('''
        from tacit.report import charts

        def learn(seed):
            return {"step": np.array([0, 10, 100]), "return": [seed, seed + 2.0, seed + 4.0]}

        def draw():
            return [charts.lines("Drawn by a stage", [charts.Line("a", [0, 1], [5, 6])])]

        class Curves(Study):
            """Learning <i>fast</i>."""

            def plan(self, plan):
                for seed in range(2):
                    run = Stage.verbatim(learn, seed=seed)
                    figure(plan, run["return"], method="=1+1</script>", seed=seed, step=run["step"])
                figure(plan, -7, method="optimal", seed=None)
                plan.table("At the end", step=100)
                plan.curves("Curves", x="step", log_x=True)
                plan.charts("Charts", Stage(draw))
    ''')
    assert lab.run().status == 0
    assert [row["step"] for row in lab.rows] == ["0", "10", "100"] * 2 + [""]
    assert lab.rows[0]["method"] == "'=1+1</script>"
    assert (lab.rows[-1]["seed"], lab.rows[-1]["value"]) == ("", "-7.0")

    page = (report := lab.out / "report.html").read_text()
    assert f"<h1>{html.escape('Learning <i>fast</i>')}</h1>" in page
    assert "1+1</script>" not in page
    assert "4.5 [4, 5] (n=2)" in page.replace("\xa0", " ")
    curves, drawn = lab.charts
    low, high, mean, level = (trace["y"] for trace in curves["data"])
    assert (low, mean, high, level) == ([0, 2, 4], [0.5, 2.5, 4.5], [1, 3, 5], [-7, -7])
    assert curves["layout"]["xaxis"]["ticktext"] == ["0", "10", "100"]
    assert drawn["data"][0]["y"] == [5, 6]

    report.unlink()
    assert cli("report", lab.out).status == 0
    assert report.read_text() == page
