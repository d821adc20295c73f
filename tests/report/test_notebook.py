"""What a notebook shows, and the notebook that comes with the manual."""

from pathlib import Path

import nbclient
import nbformat
import numpy as np
import plotly.graph_objects
import pytest

import tacit
from tests.tradeoffs.probes import front_of

NOTEBOOK = Path(__file__).parents[2] / "examples" / "from_a_file.ipynb"
PLOTLY = "application/vnd.plotly.v1+json"


def figure_of(value):
    """Plotly refuses any property that it doesn't know."""
    return plotly.graph_objects.Figure(value._repr_mimebundle_()[PLOTLY])


def test_the_notebook_runs_and_its_results_draw_themselves(tmp_path):
    notebook = nbformat.read(NOTEBOOK, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("assert score.mean > -120"))
    nbclient.execute(notebook, cwd=tmp_path)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    drawn = [output.data for output in outputs if PLOTLY in output.get("data", ())]
    assert [each["text/plain"].split(":")[0] for each in drawn] == ["<Episodes", "<Run", "<Score"]
    assert all("<table>" in each["text/html"] for each in drawn)


def test_a_score_shows_how_its_returns_spread():
    (bars,) = figure_of(tacit.Score(np.array([1.0, 3, 3]), np.ones(3))).data
    assert (bars.x, bars.y) == ((1, 3), (1, 2))
    assert tacit.Score(np.ones((3, 2)), np.ones(3))._repr_mimebundle_() == {}


def test_a_front_shows_its_points_and_its_doubts_and_names_stay_text():
    objectives = tacit.Objective("<b>money", cost=True), tacit.Objective("time", cost=True)
    front = front_of([[5, 6], [7, 8]], objectives)
    figure = figure_of(front)
    assert [(t.name, t.x, t.y) for t in figure.data] == [
        ("undominated", (5,), (6,)),
        ("dominated", (7,), (8,)),
    ]
    for text in (front._repr_html_(), figure.layout.title.text):
        assert "collapsed" in text
        assert "&lt;b&gt;money" in text


@pytest.mark.parametrize(("rewards", "axis"), [(np.ones(5), "return"), (None, "length")])
def test_episodes_show_their_returns_or_else_their_lengths(rewards, axis):
    steps = np.arange(5.0)[:, None], np.arange(5) % 2, rewards
    data = tacit.Episodes.from_lengths(*steps, lengths=[2, 3], terminated=True)
    figure = figure_of(data)
    assert (figure.layout.xaxis.title.text, figure.data[0].x) == (axis, (2, 3))
