"""Whatever users name things, a report and results.csv show the names and run none of them."""

import csv
import html.parser
import json
import re

import pytest

import tacit
from tacit.report.page import Page
from tacit.studies import Stage, Study, setting

NAME = "=<img src=x><!--<script>&amp;"
IN_A_CHART = "=&lt;img src=x&gt;&lt;!--&lt;script&gt;&amp;amp;"


class Report(html.parser.HTMLParser):
    """A page's text and charts. It may hold no element that a name made."""

    def __init__(self, path):
        super().__init__()
        self.text, page = [], path.read_text(encoding="utf-8")
        self.charts = json.loads(re.search(r"^(\[.*\])\.forEach\(\(figure", page, re.MULTILINE)[1])
        assert "<img" not in json.dumps(self.charts)  # Plotly would read the tag.
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        assert tag != "img"

    def handle_comment(self, comment):
        pytest.fail(f"A name has hidden {comment[:80]!r}")

    def handle_data(self, text):
        self.text.append(text)


def test_a_maps_name_and_symbols(tmp_path):
    (task := tmp_path / f"{NAME}.txt").write_text("A<&\nA = 0\n< = 1\n& = 2\nhorizon = 3")
    tacit.train(tacit.ValueIteration(), task, episodes=1, out=tmp_path / NAME)
    report = Report(tmp_path / NAME / "report.html")
    assert {f"value-iteration in {task}", f"{NAME}, seed 0"} <= {*report.text}
    assert report.charts[0]["data"][-1]["text"] == ["A", "&lt;", "&amp;"]


def test_the_names_of_partners(tmp_path):
    def partner(_):
        return 0

    partner.__qualname__ = NAME
    learner, partners = tacit.PPO(envs=1, horizon=2, hidden=(4,)), [partner, [0, 1, 2, 3]]
    tacit.train(learner, "tacit/Arms-v0", partners=partners, steps=2, episodes=1, out=tmp_path)
    report = Report(tmp_path / "report.html")
    assert f"{NAME}; 0,1,2,3" in report.text
    (cross_play,) = (chart for chart in report.charts if chart["data"][0].get("type") == "heatmap")
    assert cross_play["layout"]["xaxis"]["ticktext"] == [IN_A_CHART, "0,1,2,3"]


def fail(reason):
    raise ValueError(reason)


class Named(Study):
    __doc__ = f"{NAME}\n\n{NAME}"
    label: str = setting(NAME, NAME)

    def plan(self, plan):
        plan.record(-1, method=NAME, task=NAME, seed=0, metric=NAME, **{NAME: NAME})
        for seed, label in enumerate(["+1", "-1", "@a", " =1", "\t1", "caf\udce9", "a=1"]):
            plan.record(2, method=label, task=NAME, seed=seed, metric=NAME)
        plan.keep(Stage(fail, reason=NAME))
        plan.table(NAME, rows=NAME, caption=NAME)
        plan.curves(NAME, x=NAME, method=NAME)


def test_every_label_of_a_study(tmp_path):
    with pytest.warns(tacit.TacitWarning, match="failed"):
        tacit.run_study(Named(), tmp_path, workers=1)
    report = Report(tmp_path / "report.html")
    assert f"fail(reason={NAME}): ValueError: {NAME}" in report.text
    (curves,) = report.charts
    assert curves["layout"]["xaxis"]["ticktext"] == [curves["data"][0]["name"]] == [IN_A_CHART]

    with (tmp_path / "results.csv").open(encoding="utf-8", newline="") as file:
        header, first, *others = csv.reader(file)
    inert = f"'{NAME}"
    assert (header[-1], first) == (inert, [inert, inert, "0", inert, "-1.0", inert])
    assert [row[0] for row in others] == ["'+1", "'-1", "'@a", "' =1", "'\t1", "caf?", "a=1"]


def test_a_files_name_that_is_not_in_utf_8(tmp_path):
    Page(b"caf\xe9.csv".decode(errors="surrogateescape")).write(tmp_path / "page")
    assert "caf?.csv" in Report(tmp_path / "page").text
