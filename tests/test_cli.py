import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import tacit
from tacit.cli import outputs
from tacit.core.storage import FORMAT_VERSION

QUICK = ("--steps", 400, "--evaluations", 2, "--episodes", 3)


def balance(obs):
    print("chatter from the user's code")
    return int(obs @ [0.1, 0.5, 10, 2] > 0)


@pytest.fixture(autouse=True)
def demos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = tacit.collect(balance, "CartPole-v1,max_episode_steps=30", 10)
    data.save("demos")
    return data


def test_from_recording_to_report(cli, tmp_path):
    recorded = cli(
        "collect",
        "tests.test_cli:balance",
        "--env",
        "CartPole-v1",
        "--episodes",
        2,
        "--out",
        "long",
        "--json",
    ).json
    assert (recorded["steps"], tacit.load("long").steps) == (1000, 1000)

    result = cli("train", "bc", "--data", "long", "--env", "CartPole-v1", *QUICK, "--json").json
    folder = tmp_path / "runs" / "bc-1"
    assert {
        "config.json",
        "metrics.jsonl",
        "result.json",
        "policy",
        "checkpoints",
        "report.html",
    } <= {p.name for p in folder.iterdir()}
    stored = json.loads((folder / "result.json").read_text())
    assert stored | {"folder": "runs/bc-1"} == result | {"format_version": FORMAT_VERSION}
    assert (stored["steps"], stored["episodes"], stored["path"]) == (400, 3, "compiled")
    config = json.loads((folder / "config.json").read_text())
    assert (config["seed"], config["expert_return"], len(config["data_hash"])) == (0, 500, 64)

    score = cli("evaluate", folder, "--env", "CartPole-v1", "--episodes", 4, "--json").json
    assert score == tacit.evaluate(folder, "CartPole-v1", 4).to_dict()
    assert set(score) >= {"return_mean", "return_std", "length_mean", "episodes"}
    assert (score["success_rate"], score["max_reward"]) == (None, 1)

    (folder / "report.html").unlink()
    assert cli("report", folder).status == 0
    page = (folder / "report.html").read_text()
    assert all(text in page for text in ('"name":"Expert"', "Learning curve", "learning_rate"))
    assert not re.search(r"<(script|link|img)[^>]*(src|href)=.http", page.partition("<script>")[0])


def test_with_no_environment_the_inferred_spaces_are_printed(cli, demos):
    demos.replace(observation_space=None, action_space=None).save("bare")
    outcome = cli("train", "bc", "--data", "bare", "--steps", 400)
    assert "action space is inferred from the values: Discrete(2)" in outcome.err
    assert "held out accuracy" in outcome.out


def test_resuming_needs_only_the_folder(cli):
    assert (
        cli("train", "bc", "--data", "demos", "--out", "run", "--hidden", 5, "--steps", 200).status
        == 0
    )
    assert (
        cli("train", "bc", "--out", "run", "--resume", "--steps", 600, "--json").json["steps"]
        == 600
    )
    assert tacit.load_policy("run").torso.biases[0].shape == (5,)
    assert "holds a run of bc" in cli("train", "ppo", "--out", "run", "--resume").err


def test_a_module_in_the_working_folder_is_imported_only_when_the_user_names_it(cli, tmp_path):
    (tmp_path / "my_rig.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('Rig-v0', 'tests.probes:Walk')\n"
        "def expert(place): return -place.clip(-1, 1)\n"
    )
    named = ("--env", "my_rig:Rig-v0", "--expert=my_rig:expert")
    first = cli("train", "dagger", *named, "--steps", 200, "--out", "run", "--json")
    assert first.json["path"] == "host"
    refused = cli("train", "dagger", "--out", "run", "--resume", *named[:2])
    assert "repeat its --expert my_rig:expert" in refused.err
    assert cli("train", "dagger", "--out", "run", "--resume", *named).status == 0


def test_users_text_stays_text_in_the_report(cli, demos, tmp_path):
    demos.replace(notes=("</script><img src=x>",)).save("odd")
    assert cli("train", "bc", "--data", "odd", "--out", "<b>run", "--steps", 200).status == 0
    page = (tmp_path / "<b>run" / "report.html").read_text()
    assert "&lt;b&gt;run" in page
    assert "&lt;/script&gt;&lt;img src=x&gt;" in page
    assert "<img src=x>" not in page


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "Name the algorithm"),
        ("train gial", "Did you mean 'gail'"),
        ("train ppo", "needs an environment"),
        ("train ppo --env CartPol-v1", "Did you mean: `CartPole`"),
        ("train ppo --env nowhere:Thing-v0", "No module named 'nowhere'"),
        ("train ppo --env CartPole-v1,gravity=3", "gravity"),
        ("train ppo --env Pendulum-v1,g=heavy", "g must be a finite number"),
        ("train ppo --env CartPole-v1 --gama 0.9", "no option --gama. Did you mean --gamma?"),
        ("train gail --env CartPole-v1 --clip=0.1", "Did you mean --learner.clip?"),
        ("train bc demos", "'demos' is left over. Name the option"),
        ("inspect demos --obs x v", "Join the columns of --obs with commas"),
        ("train ppo --env CartPole-v1 --step 100", "there is none. Did you mean --steps?"),
        ("train ppo --env CartPole-v1 --reward run", "Did you mean --reward-file?"),
        ("train ppo --env CartPole-v1 --episodes 0", "episodes must be at least 1"),
        ("evaluate policy --env CartPole-v1 --episode 5", "Did you mean --episodes?"),
        ("train ppo --env CartPole-v1 --gamma nan", "gamma must be a finite number"),
        ("train gail --env CartPole-v1 --data demos --learner.clip inf", "clip must be a finite"),
        ("train ppo --env CartPole-v1 --steps 0", "steps must be at least 1"),
        ("train ppo --env CartPole-v1 --seed -1", "seed must be at least 0"),
        ("train dqn --env CartPole-v1 --data demos", "doesn't learn from stored episodes"),
        ("train ppo --env CartPole-v1 --init demos", "dataset file, not a policy"),
        ("train ppo --env CartPole-v1 --resume", "--out"),
        ("train gail --env CartPole-v1", "Give --data (data=) or --expert"),
        ("train gail --env CartPole-v1 --data demos --expert m:f", "not both"),
        ("train gail --env CartPole-v1 --data nothing.npz", "no file or folder nothing.npz"),
        ("train gail --env Pendulum-v1 --data demos", "doesn't fit Pendulum-v1"),
        ("train dagger --env CartPole-v1 --data demos", "needs an expert"),
        ("train dagger --env CartPole-v1 --expert nowhere:f", "Can't find the function"),
        ("train bc --data nan.npz", "row 17, column 2"),
        ("evaluate nothing --env CartPole-v1", "no file or folder nothing"),
        ("evaluate .. --env CartPole-v1", "holds no policy"),
        ("evaluate policy --env Pendulum-v1", "policy's observations are Box(4,)"),
        ("evaluate policy --env CartPole-v1 --episodes 0", "episodes must be at least 1"),
        ("collect policy --env CartPole-v1 --out demos", "--overwrite"),
        ("collect policy --env CartPole-v1 --out new --noise 2", "probability"),
        ("report .", "holds no"),
    ],
)
def test_a_mistake_exits_with_2_and_its_cause_and_leaves_nothing(
    cli, demos, tmp_path, command, message
):
    tacit.Policy.create(*demos.spaces(), (), np.random.default_rng(0)).save("policy")
    obs = np.zeros((21, 4))
    obs[17, 2] = np.nan
    np.savez("nan", obs=obs, acts=np.zeros(20, int), indices=np.zeros(0, int), terminal=[True])
    before = set(tmp_path.iterdir())
    outcome = cli(*command.split())
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    "command",
    [
        "collect tests.test_cli:balance --env CartPole-v1 --out ~/demos",
        "inspect demos --report ~/demos",
        "export policy ~/demos",
    ],
)
def test_a_file_at_home_is_not_overwritten(cli, command, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "~/demos exists" in cli(*command.split()).err


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    with outputs.new_folder("runs/bc-{}") as first, outputs.new_folder("runs/bc-{}") as second:
        assert (first, second) == ("runs/bc-1", "runs/bc-2")
    assert not (tmp_path / "runs").exists()


def stay_open(obs):
    return 0


@pytest.mark.parametrize("command", ["evaluate", "collect --out log"])
def test_objectives_are_shown_by_name_and_costs_as_costs(cli, command):
    flags = ("tests.test_cli:stay_open", "--env", "tacit/Epidemic-v0,horizon=14", "--episodes", 1)
    shown = cli(*command.split(), *flags).out
    assert re.search(r"^deaths +\d.*\ngdp_loss .* \d\S* ± 0$", shown, re.MULTILINE)


def test_the_summary_of_an_inference_has_its_regularisation(cli, tmp_path):
    (tmp_path / "hall.txt").write_text("horizon = 2\nA.")
    (tmp_path / "walk.csv").write_text("state,action\n0,2\n1,4")
    given = ("--env", "hall.txt", "--data", "walk.csv", "--regularisation", 0.25)
    assert re.search(r"regularisation +0.25", cli("train", "mce-irl", *given).out)


@pytest.mark.slow
def test_divergence_exits_with_1(cli):
    outcome = cli("train", "ppo", "--env", "Pendulum-v1", "--learning-rate", 1e30, "--steps", 5000)
    assert outcome.status == 1
    assert "diverged" in outcome.err


def test_list_names_every_algorithm(cli):
    assert {"bc", "dagger", "gail", "airl", "ppo"} <= set(cli("list", "--json").json["algorithms"])


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "demos"]])
def test_looking_around_does_not_import_jax(arguments):
    program = (
        f"import sys, tacit.cli; sys.exit(tacit.cli.main({arguments}) or 'jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_every_public_name_loads():
    assert all(getattr(tacit, name) is not None for name in tacit.__all__)


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tacit ex", ["export"]),
        ("tacit train ga", ["gail"]),
        ("tacit train bc --wei", ["--weight-decay"]),
        ("tacit evaluate run --env Pendu", ["Pendulum-v1"]),
        ("tacit study mine.py --", []),
    ],
)
def test_tab_completes(cli, monkeypatch, line, offered):
    monkeypatch.setenv("COMP_LINE", line)
    assert cli("completion", "--words").out.split() == offered


@pytest.mark.parametrize("words", [("inspect", "demos"), ("inspect", "--help")])
def test_a_reader_that_has_left_causes_no_traceback(words):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "tacit", *words]
    ended = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (ended.returncode, ended.stderr) == (141, b"")


def test_another_broken_pipe_is_not_hidden(cli, monkeypatch):
    def broken(arguments):
        raise BrokenPipeError

    monkeypatch.setattr("tacit.cli.inspect.main", broken)
    with pytest.raises(BrokenPipeError):
        cli("inspect", "demos")
