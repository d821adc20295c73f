"""The command line: a person plays, is cloned, and an agent adapts to the clone."""

import io
import re

import numpy as np
import pytest

import tacit
from tacit.envs.builtin.arms import Arms
from tacit.studies import training

ARMS = ("--env", "tacit/Arms-v0")
SMALL = ("--envs", 16, "--horizon", 4, "--minibatch", 32, "--hidden", 16, "--learning-rate", 0.01)
QUIET = ("--evaluations", 0, "--json")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.StringIO(text))


def habit(obs):
    return [4, 1, 6, 3][obs["observation"].item()]


@pytest.mark.slow
def test_an_agent_adapts_to_a_person_through_their_clone(cli, monkeypatch, capsys):
    def person(prompt):
        context = re.findall(r"Context (\d)", capsys.readouterr().out)[-1]
        return "4163"[int(context)]

    monkeypatch.setattr("builtins.input", person)
    pool = ("--partners", "0,1,2,3", "4,5,6,7")
    assert cli("train", "modular-ppo", *ARMS, *pool, *SMALL, *QUIET, "--steps", 5120).status == 0
    assert cli("play", "runs/modular-ppo-1", *ARMS, "--episodes", 30, "--out", "me").status == 0
    assert cli("train", "bc", "--data", "me", "--steps", 400, "--out", "clone").status == 0

    adapting = ("--init", "runs/modular-ppo-1", "--partners", "clone", "--steps", 640)
    assert (
        cli("train", "modular-ppo", *ARMS, *adapting, *SMALL, *QUIET, "--out", "mine").status == 0
    )
    partners = ("--partners", f"{__name__}:habit", "0,1,2,3")
    found = cli("evaluate", "mine", *ARMS, *partners, "--episodes", 80, "--json").json["partners"]
    assert [(own["partner"], own["episodes"]) for own in found] == [(p, 40) for p in partners[1:]]
    assert found[0]["return_mean"] == 1
    assert 0.25 < found[1]["return_mean"] < 0.75


def test_play_asks_again_and_keeps_only_finished_games(cli, typing):
    typing("9\n\nPA\n 3 \nremove\n" + "0\n")
    game = ("--env", "tacit/Blocks-v0")
    outcome = cli("play", "tests.partners.games:first_legal", *game)
    assert (outcome.status, outcome.out.count("not one of the moves")) == (0, 2)
    assert "0 1     R .     ? ?" in outcome.out
    data = tacit.load("play-1.tacit")
    assert (data.actions.tolist(), data.terminated.tolist()) == ([5, 3, 4], [True])
    assert data.observations["observation"][:, -1].tolist() == [1, 3, 5]
    assert f"Score: {data.returns[0]:g}" in outcome.out


def test_play_never_overwrites_but_can_add(cli, typing, tmp_path):
    def play(*flags, game=ARMS):
        typing("1\n2\nq\n3\n")
        return cli("play", "0,1,2,3", *game, "--seat", 1, *flags)

    assert play("--out", "me").status == 0
    assert (play("--out", "me").status, len(tacit.load("me"))) == (2, 2)
    assert play("--out", "me", "--append").status == 0
    assert play("--out", "me", "--append", game=("--env", "tacit/Arms-v0,n=5")).status == 2
    assert tacit.load("me").actions.tolist() == [1, 2, 1, 2]
    assert "Can't write" in play("--out", "me/inside").err

    typing("")
    assert "nothing was recorded" in cli("play", "0,1,2,3", *ARMS).out
    assert [path.name for path in tmp_path.iterdir()] == ["me"]


def test_collect_records_either_seat(cli):
    flags = ("--partners", "0,1,2,3", "--seat", 2, "--episodes", 20, "--out", "log", "--json")
    assert cli("collect", f"{__name__}:habit", *ARMS, *flags).json["steps"] == 20
    data = tacit.load("log")
    assert data.rewards.tolist() == (data.observations["observation"][:, 0] % 2).tolist()


def test_resuming_imports_a_partner_only_if_asked_again(cli, tmp_path):
    stored = '"command": ["--partners", "train", "this:that"], "format_version": 1'
    (tmp_path / "config.json").write_text(f'{{"algorithm": "ppo", {stored}}}')
    outcome = cli("train", "ppo", "--out", ".", "--resume")
    assert (outcome.status, "repeat its --partners this:that" in outcome.err) == (2, True)


def test_a_study_tracks_its_partners_files(tmp_path):
    pool = tacit.Policy.create(
        Arms().observation_space, Arms().action_space, (4,), np.random.default_rng(0)
    )
    pool.save("one")
    stage = training(tacit.PPO(), "tacit/Arms-v0", partners=["train", "one", "one@1"], seed=0)
    scripts, whole, chosen = stage.arguments["partners"]
    assert (scripts, whole.path) == ("train", tmp_path / "one")
    assert chosen.arguments == {"pool": whole, "choice": "@1"}
