"""`tacit play` in Chromium, against the real command in a process of its own."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

import tacit
from tests.partners.test_overcooked import GAME, SMALL

TICKS = 12


@pytest.fixture
def kitchen(tmp_path):
    game = f"{GAME},layout={SMALL},max_episode_steps={2 * TICKS}"
    flags = ["tests.partners.test_overcooked:idle", "--env", game, "--out", tmp_path / "me"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-m", "tacit", "play", *flags], **pipes) as run:
        yield run, next(filter(None, (re.search(r"http://\S+", line) for line in run.stderr)))[0]
        run.kill()


def test_a_person_cooks_by_the_keys_and_the_game_is_kept(kitchen, browser, tmp_path):
    (run, link), page, faults = kitchen, browser.new_page(), []
    page.on("pageerror", faults.append)
    page.goto(link)
    status = page.locator("#status")
    expect(status).to_have_text("Press an arrow key to play.", timeout=60_000)
    stale = page.request.post(f"{link}frames/0/north")
    assert (stale.status, stale.json()["tick"]) == (409, 0)

    page.keyboard.press("ArrowRight")
    page.keyboard.press("Space")
    expect(status).to_contain_text("That game scored 0, and is saved.", timeout=60_000)
    assert tacit.load(tmp_path / "me").steps == TICKS
    assert [action for action in tacit.load(tmp_path / "me").actions if action != 4] == [2, 5]

    page.keyboard.press("ArrowLeft")
    page.keyboard.press("q")
    expect(status).to_contain_text("You can close this page.", timeout=60_000)
    assert re.search(r"games +1\n", run.communicate(timeout=60)[0])
    assert (run.returncode, faults) == (0, [])
    page.close()


def test_a_held_key_walks_on_until_it_is_let_go_and_leaving_pauses(kitchen, browser):
    page = browser.new_page()
    page.goto(kitchen[1])
    expect(page.locator("#status")).to_have_text("Press an arrow key to play.", timeout=60_000)
    page.keyboard.down("ArrowRight")
    page.keyboard.down("ArrowRight")  # The second is a repeat.
    for _ in range(2):
        page.wait_for_event("request", lambda sent: sent.url.endswith("east"))
    page.keyboard.up("ArrowRight")
    page.wait_for_event("request", lambda sent: sent.url.endswith("stay"))
    page.evaluate("dispatchEvent(new Event('blur'))")
    expect(page.locator("#status")).to_contain_text("Paused.")
    page.close()


def test_only_overcooked_has_a_page(cli, tmp_path):
    outcome = cli("play", "0,1,2,3", "--env", "tacit/Arms-v0", "--web", "--out", tmp_path / "me")
    assert (outcome.status, "Only Overcooked has a page" in outcome.err) == (2, True)
