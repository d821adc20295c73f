"""The studies that come with Tacit. One that is listed in the registry is tested here."""

import csv
import itertools

import pytest

import tacit
from tacit.studies import Plan, catalogue
from tacit.studies.plan import Agenda
from tacit.studies.shipped.one_demonstration import held


def read_rows(folder):
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def planned(study):
    study.plan(plan := Plan())
    return Agenda.of(plan).figures


@pytest.mark.slow
@pytest.mark.parametrize("name", catalogue.STUDIES)
def test_a_quick_run_gives_every_planned_figure(name, cli, tmp_path, request):
    study, flags = catalogue.find(name)(), []
    if name in ("people", "overcooked"):
        flags = ["--data", request.getfixturevalue("shared_data") / "people"]
        study = study.replace(data=str(flags[1]))
    found = cli("study", name, "--quick", *flags, "--out", tmp_path, "--json").json
    expected = {
        (f["method"], f["task"], f["metric"]) for f in planned(study.replace(**study.quick))
    }
    assert {(r["method"], r["task"], r["metric"]) for r in read_rows(tmp_path)} == expected
    assert found["computed"] > 0
    assert "(n=" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_studies_are_listed(cli):
    assert list(cli("list", "--json").json["studies"]) == list(catalogue.STUDIES)
    assert "--labels" in cli("study", "imitation", "--help").out


@pytest.mark.slow
def test_imitation_runs_end_to_end(cli, tmp_path):
    flags = ["--quick", "--parts", "always-left", "--workers", 1, "--out", tmp_path, "--json"]
    assert cli("study", "imitation", *flags).json["computed"] == 3
    lengths = {
        r["method"]: float(r["value"]) for r in read_rows(tmp_path) if r["metric"] == "length"
    }
    assert list(lengths) == ["expert", "gail"]
    assert 8 <= lengths["expert"] <= 11  # That is how long the pole stands when pushed one way.
    assert cli("study", "imitation", *flags).json["reused"] == 3


@pytest.mark.slow
def test_imitation_learns_from_files_and_from_the_reward_that_airl_saved(shared_data, tmp_path):
    data = str(shared_data / "demos" / "imitation")
    results = tacit.run_study("imitation", tmp_path, quick=True, data=data, parts=["pendulum"])
    returns = {row["method"]: row["value"] for row in results.rows if row["metric"] == "return"}
    assert list(returns) == ["expert", "bc", "gail", "airl", "ppo on airl's reward"]
    assert returns["expert"] == pytest.approx(-189, abs=1)


def test_imitation_plans_default_settings_and_five_seeds(shared_data):
    folder = shared_data / "demos" / "imitation"
    figures = planned(catalogue.find("imitation")(data=str(folder)))
    runs = {(f["method"], f["task"], f["seed"]): f["value"].stage.arguments for f in figures}
    methods = {"bc": tacit.BC(), "gail": tacit.GAIL(), "airl": tacit.AIRL()}
    files = {"CartPole-v1": "cartpole_final.npz", "Pendulum-v1": "pendulum_final.npz"}
    for method, env, seed in itertools.product(methods, files, range(5)):
        run = dict(runs[method, env, seed])
        assert run.pop("data").path == folder / files[env]
        assert run == {"algorithm": methods[method], "env": env, "episodes": 100, "seed": seed}
    reward = runs["ppo on airl's reward", "Pendulum-v1", 3]["reward"]
    assert reward.stage.arguments == runs["airl", "Pendulum-v1", 3]


def test_imitation_names_a_file_that_its_folder_lacks(cli, tmp_path):
    outcome = cli("study", "imitation", "--data", tmp_path, "--out", tmp_path / "out")
    assert (outcome.status, "holds no cartpole_final.npz" in outcome.err) == (2, True)


def test_steadiness_compares_the_last_five_evaluations_with_the_best_five():
    returns = [0, 100, 100, 100, 100, 100, 50, 50, 100, 50, 50]
    assert held(returns, shown=200) == {"share": 0.25, "steadiness": 0.6}


def test_one_demonstration_needs_experts_for_its_imitation(cli, tmp_path):
    outcome = cli("study", "one-demonstration", "--parts", "actions", "--out", tmp_path)
    assert (outcome.status, "Give --experts" in outcome.err) == (2, True)
