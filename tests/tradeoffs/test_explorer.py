"""A front's report in a real browser, and its points in a new process."""

import json
import subprocess
import sys

import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tests.tradeoffs.probes import Menu

ID = "tacit/Epidemic-v0"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    algorithm, folder = tacit.NSGA2(population=30, trials=8), tmp_path_factory.mktemp("epidemic")
    return tacit.train(algorithm, ID, steps=500_000, episodes=200, evaluations=0, out=folder)


@pytest.fixture
def visit(browser):
    """Opens a run's report offline. It must load nothing else, and raise no error."""
    page, faults = browser.new_page(offline=True, viewport={"width": 1200, "height": 1600}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))

    def open_report(folder):
        page.goto((folder / "report.html").as_uri())
        return page

    yield open_report
    page.close()
    assert faults == []


def chosen(page, front):
    return front.points[int(page.locator("#chosen b").first.inner_text())]


def slide(page, name, value):
    script = "(input, value) => { input.value = value; input.dispatchEvent(new Event('input')); }"
    page.locator(f"#{name}").evaluate(script, value)


def drawn(page):
    """The last value of each line of the episode, by its name."""
    script = "plots => plots.flatMap(plot => plot.data.map(line => [line.name, line.y.at(-1)]))"
    return dict(page.locator("#story .plot").evaluate_all(script))


@pytest.mark.slow
def test_the_explorer_shows_the_year_of_whichever_point_is_picked(visit, run):
    page, front = visit(run.folder), run.front
    assert "no basis for public-health advice" in page.locator(".warning").first.inner_text()
    assert page.locator("#front .errorbar").count() == len(front.points) + 1
    assert chosen(page, front) is front.best()

    slide(page, "weight-1", 1)
    assert chosen(page, front) is front.best([0, 1])
    assert page.locator("#shading").inner_text() == "Shaded: lockdown, in 0 of 52 weeks."

    slide(page, "budget-0", 30_000)
    assert (point := chosen(page, front)) is front.best(at_most={"deaths": 30_000})
    page.locator("#episode").select_option("3")
    lines = drawn(page)
    assert [lines["deaths"], lines["gdp_loss"]] == pytest.approx(point.totals[2], rel=1e-3)
    assert (lines["beds"], lines["patients"]) == pytest.approx(
        (2888, lines["in hospital"] / 4), 1e-3
    )
    weeks = page.locator("#story .plot").first.locator(".shapelayer path").count()
    assert 0 <= lines["gdp_loss"] - 2.99 * weeks < 2  # The rest is lost to illness.

    assert page.locator("#message").is_hidden()
    slide(page, "budget-1", 5)
    assert "No point meets this budget" in page.locator("#message").inner_text()

    box = page.locator("#front .scatterlayer .trace").nth(-2).locator(".point").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    first = front.means[~front.dominated][0]
    assert (np.abs(chosen(page, front).mean - first) < [500, 1]).all()  # Markers may overlap.
    assert page.locator("#message").is_hidden()


def test_names_stay_text_and_any_environment_gets_an_explorer(visit, tmp_path):
    name = "</script><img src=x onerror=alert(1)><b>a</b>"
    env = Menu(objectives=(tacit.Objective(name, cost=True), tacit.Objective("b", cost=True)))
    tacit.train(tacit.NSGA2(population=4, horizon=1), env, steps=8, episodes=1, out=tmp_path)
    page = visit(tmp_path)
    assert page.locator("img").count() == 0
    assert page.locator("#front .xtitle").text_content() == name
    assert page.locator("#story h3").all_inner_texts() == [
        f"{name}, so far",
        "b, so far",
        "Actions",
    ]


@pytest.mark.slow
def test_a_point_picked_in_a_new_process_earns_its_costs(run, tmp_path):
    flags = ["--at-most", "deaths=30000", "--out", tmp_path / "policy", "--json"]
    command = [sys.executable, "-m", "tacit", "front", run.folder, *flags]
    picked = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    score = tacit.evaluate(tmp_path / "policy", ID, 200, seed=1)
    for name, mean in zip(("deaths", "gdp_loss"), score.mean, strict=True):
        error = picked["std"][name] * (2 / 200) ** 0.5
        assert -mean == pytest.approx(picked["mean"][name], abs=4 * error + 1e-3)
    assert picked["mean"]["deaths"] <= 30_000


class Feast(Menu):
    """Four objectives. The first three of five choices are undominated."""

    reward_space = Box(-9, 9, (4,))

    def step(self, action):
        rewards = [[1, 2, 3, 4], [2, 3, 4, 1], [3, 4, 1, 2], 4 * [0], 4 * [-1]]
        return np.zeros(1, "f4"), np.float32(rewards[action]), True, False, {}


def test_a_third_objective_is_a_colour_and_more_are_parallel_lines(visit, tmp_path):
    env, small = Feast(list("abcd")), {"episodes": 1, "evaluations": 0, "out": tmp_path}
    front = tacit.train(tacit.NSGA2(population=5), env, steps=100, **small).front
    page, undominated = visit(tmp_path), front.means[~front.dominated]
    assert (
        page.locator("#front").evaluate("plot => plot.data[1].marker.color")
        == undominated[:, 2].tolist()
    )
    page.locator("#axis-colour").select_option("d")
    assert page.locator("#front .cbtitle").text_content() == "d"
    lines = page.locator("#parallel").evaluate("plot => plot.data.map(line => line.y)")
    assert len(lines) == len(undominated)
    assert [0, 0, pytest.approx(2 / 3), 1] in lines
