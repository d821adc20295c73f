"""Tables as a hospital or a plant exports them: words, codes, gaps, outcomes, times and sheets."""

import datetime
import json
import zoneinfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import tacit
from tacit.cli import main
from tacit.core.errors import DataError, SettingError, TacitWarning
from tacit.data import encoding

WARD = """patient,time,ward,pulse,drug,cost,result
B,2024-03-31 14:00,ICU,,none,1,
A,2024-03-30 09:30,general,90,high,2,survived
A,2024-03-30 08:00,icu,80,low,1,
B,2024-03-31 15:00,,120,low,3,
B,2024-03-31 16:00,ICU,NA,high,0,died
"""
FLAGS = {
    "obs": "ward,pulse",
    "action": "drug",
    "episode": "patient",
    "reward": "result:survived=10,cost=-1",
    "missing": "carry",
}


@pytest.fixture
def load(tmp_path):
    def load(*texts, **flags):
        paths = [tmp_path / f"{index}.csv" for index in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return tacit.load(paths, **flags)

    return load


def assert_is_the_ward(data):
    assert data.schema.features == [
        *("ward=general", "ward=ICU", "ward missing", "pulse", "pulse missing")
    ]
    # B's first pulse is the median of 80, 90 and 120, as nothing of A's may reach B.
    assert data.observations.tolist() == [
        [0, 1, 0, 80, 0],
        [1, 0, 0, 90, 0],
        [0, 1, 0, 90, 1],
        [0, 1, 1, 120, 0],
        [0, 1, 0, 120, 1],
    ]
    assert data.schema.words(data.actions) == ["low", "high", "none", "low", "high"]
    assert data.action_space == Discrete(3)
    assert data.rewards.tolist() == [-1, 8, -1, -3, 0]
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 3], [True, True])


@pytest.mark.usefixtures("parser")
class TestReading:
    def test_a_messy_table(self, load):
        assert_is_the_ward(load(WARD, **FLAGS))

    def test_a_gap_is_an_error_that_names_the_flag(self, load):
        with pytest.raises(DataError, match=r"row 5 .*'ward' is empty.*--missing carry"):
            load(WARD, **FLAGS | {"obs": "ward", "missing": None})

    def test_a_slip_among_numbers_is_no_category(self, load):
        with pytest.raises(DataError, match=r"'pulse' holds '12o'.*--categorical"):
            load(WARD.replace("120", "12o"), **FLAGS)

    def test_a_table_with_no_number_in_it(self, load):
        data = load("sky,coat\nrain,on\nsun,off\nrain,on\n", obs="sky", action="coat")
        assert data.observations.tolist() == [[1, 0], [0, 1], [1, 0]]
        assert data.actions.tolist() == [1, 0, 1]

    def test_codes_are_ordered_by_size_or_as_stated(self, load):
        text = "unit,obs,dose\n10,0.5,250\n9,0.1,0\n10.0,0.2,1000\n"
        data = load(text, obs="unit,obs", action="dose", categorical="unit,dose")
        assert data.observations.tolist() == [[0, 1, 0.5], [1, 0, 0.1], [0, 1, 0.2]]
        assert (data.actions.tolist(), data.schema.words(data.actions)) == (
            [1, 0, 2],
            [250, 0, 1000],
        )
        stated = load(text, obs="obs", action="dose", categorical="dose=1000,500,250,0")
        assert (stated.actions.tolist(), stated.action_space) == ([2, 3, 0], Discrete(4))
        with pytest.raises(DataError, match="holds 250, which --categorical doesn't list"):
            load(text, obs="obs", action="dose", categorical={"dose": [0, 1000]})
        with pytest.raises(SettingError, match="names unit, which neither"):
            load(text, obs="obs", action="dose", categorical="unit")

    def test_several_action_columns(self, load):
        data = load("obs,valve,level\n.1,open,5\n.2,shut,0\n.3,open,20\n", action="valve,level")
        assert data.action_space == MultiDiscrete([2, 3])
        assert data.schema.words(data.actions)[2] == {"valve": "open", "level": 20}
        amounts = "".join(f"0.5,open,{n / 7}\n" for n in range(40))
        with pytest.raises(DataError, match="'valve' is a choice, and 'level' is an amount"):
            load(f"obs,valve,level\n{amounts}", action="valve,level")

    def test_names_that_differ_in_case_are_two_columns(self, load):
        data = load("t,T,w,action\n1,2,x,0\n3,4,y,0\n", obs="t,T,w")
        assert data.observations.tolist() == [[1, 2, 1, 0], [3, 4, 0, 1]]

    def test_units_may_come_again_below(self, load):
        data = load("x,action,note\nm,-,-\n1.5,0,-\n2.5,1,-\n", obs="x")
        assert data.observations.tolist() == [1.5, 2.5]

    def test_none_among_numbers_may_be_no_gap(self, load):
        with pytest.warns(TacitWarning, match="'none' is taken for a gap"):
            load("obs,action\n4,0\nnone,0\n", missing="carry")

    def test_free_text_is_refused(self, load):
        rows = "".join(f"seen by no. {n},0\n" for n in range(1001))
        with pytest.raises(DataError, match="'obs' has over 1,000 different words"):
            load(f"obs,action\n{rows}")

    def test_next_observations_share_the_words_and_the_gaps(self, load):
        text = "state_a,state_b,action,next_state_a,next_state_b\nx,1,0,y,\ny,,0,z,\nx,5,0,x,6\n"
        data = load(text, missing="carry")
        assert data.lengths.tolist() == [2, 1]
        assert data.final_observations.tolist() == [[0, 0, 1, 1, 1], [1, 0, 0, 6, 0]]

    def test_files_with_other_words_and_gaps_are_one_dataset(self, load):
        head, *rows = WARD.splitlines(keepends=True)
        parts = [head + "".join(row for row in rows if row[0] == name) for name in "AB"]
        data = load(*parts, **FLAGS | {"reward": "cost"})
        whole = load(WARD, **FLAGS)
        assert data.observations.tolist() == whole.observations.tolist()
        assert data.actions.tolist() == whole.actions.tolist()


@pytest.mark.usefixtures("parser")
class TestOutcomes:
    def test_an_episode_without_one_was_cut_short(self, load):
        data = load("episode,obs,action,reward\n1,0,0,\n1,1,0,7\n2,0,0,\n2,1,0,\n3,0,0,-2\n")
        assert data.rewards.tolist() == [0, 7, 0, 0, -2]
        assert data.terminated.tolist() == [True, False, True]

    def test_one_on_a_row_of_its_own_goes_to_the_last_action(self, load):
        data = load("episode,obs,action,reward\n1,0,0,\n1,1,1,\n1,2,,7\n2,3,0,\n2,4,,5\n")
        assert (data.rewards.tolist(), data.lengths.tolist()) == ([0, 7, 5], [2, 1])
        assert data.final_observations.tolist() == [2, 4]

    def test_a_negative_one_beside_a_cost_of_zero(self, load):
        text = "episode,obs,action,gain,cost\n1,0,0,,1\n1,1,0,0,1\n1,2,,-5,0\n"
        assert load(text, reward="gain=1,cost=-1").rewards.tolist() == [-1, -6]

    def test_most_episodes_need_one(self, load):
        with pytest.raises(DataError, match="Only 1 of 3 episodes have an outcome"):
            load("episode,obs,action,reward\n1,0,0,\n2,0,0,\n3,0,0,1\n")

    def test_a_gap_among_rewards_is_still_an_error(self, load):
        text = "episode,obs,action,gain,cost\n1,0,0,1,1\n1,1,0,1,\n1,1,0,7,2\n"
        with pytest.raises(DataError, match=r"row 3 .*'cost' is empty"):
            load(text, reward={"gain": 1, "cost": -1})

    def test_words_need_their_rewards(self, load):
        with pytest.raises(DataError, match="give each word a reward"):
            load(WARD, **FLAGS | {"reward": "result"})
        with pytest.raises(DataError, match=r"result:lived=1\. It holds: survived, died"):
            load(WARD, **FLAGS | {"reward": "result:lived=1"})
        with pytest.raises(DataError, match="weight of 'cost' must be one number"):
            load(WARD, **FLAGS | {"reward": "cost=much"})

    def test_one_that_stands_on_every_row_gets_a_warning(self, load):
        rows = "".join(f"{n // 3},{n / 7},0,{n // 3 % 2}\n" for n in range(30))
        with pytest.warns(TacitWarning, match="keep it on the last row alone"):
            load(f"episode,obs,action,reward\n{rows}")


class TestAFileForEachPatient:
    HEAD = "when,sex,drug,result\n"
    FILES = (
        "01/03/2024,F,none,\n02/03/2024,F,none,died\n",
        "14/03/2024,M,high,survived\n13/03/2024,M,none,\n",
        "01/04/2024,F,high,\n",
    )

    def test_what_a_column_holds_is_told_from_them_all(self, load):
        flags = {"obs": "sex", "action": "drug", "step": "when", "reward": "result:survived=1"}
        data = load(*(self.HEAD + rows for rows in self.FILES), **flags)
        assert data.observations[:, 1].tolist() == [0, 0, 1, 1, 0]
        assert data.actions.tolist() == [1, 1, 1, 0, 0]
        assert data.rewards.tolist() == [0, 0, 0, 1, 0]
        assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 2, 1], [True, True, False])

    def test_an_error_names_the_file_at_fault(self, load):
        files = [self.HEAD + rows.replace("M,none", ",none") for rows in self.FILES]
        with pytest.raises(DataError, match=r"1\.csv, row 3 of the file .*'sex' is empty"):
            load(*files, obs="sex", action="drug")


@pytest.mark.usefixtures("parser")
class TestTimes:
    @pytest.mark.parametrize("name", ["time", "reaction_time"])
    def test_numbers_are_never_guessed_to_order_the_rows(self, name, load):
        data = load(f"run,{name},obs,action\n1,3,0,0\n1,1,1,0\n1,1,2,0\n", episode="run")
        assert (data.observations.tolist(), len(data)) == ([0, 1, 2], 1)

    @pytest.mark.parametrize(
        "cells",
        [
            ["3/31/2024 1:30 PM", "4/1/2024 12:15 AM", "3/31/2024 11:00 AM"],
            ["31-Mar-2024 13:30", "1 April 2024 00:15", '"Mar 31, 2024 11:00"'],
            ["31/03/2024 13:30", "01/04/2024 00:15", "31/03/2024 11:00"],
            ["2024-03-31T13:30+02:00", "2024-04-01T00:15+02:00", "2024-03-31T11:00+02:00"],
        ],
    )
    def test_they_order_the_rows_and_give_the_hour_and_the_weekday(self, cells, load):
        rows = "".join(f"{cell},{action}\n" for action, cell in enumerate(cells))
        data = load(f"when,action\n{rows}", obs="when", step="when")
        assert data.actions.tolist() == [2, 0, 1]
        assert data.observations.tolist() == [[11, 6], [13.5, 6], [0.25, 0]]

    def test_an_observed_date_that_could_be_two_is_an_error(self, load):
        with pytest.raises(DataError, match="'01/02/2024', which is no plain time"):
            load("obs,action\n01/02/2024,0\n02/02/2024,1\n")


class TestSheets:
    @pytest.fixture
    def book(self, tmp_path):
        def cell(text):
            if text.startswith("2024"):
                return datetime.datetime.fromisoformat(text)
            return float(text) if text.isdigit() else text or None

        book = openpyxl.Workbook()
        book.active.title, book.active["A1"] = "About", "Exported for the audit"
        sheet = book.create_sheet("Stays")
        for row in [[], ["Ward 7"], *(line.split(",") for line in WARD.splitlines())]:
            sheet.append([None, *map(cell, row)])
        book.save(tmp_path / "ward.xlsx")
        return tmp_path / "ward.xlsx"

    def test_the_largest_is_read(self, book):
        assert_is_the_ward(data := tacit.load(book, **FLAGS))
        assert "Read the sheet 'Stays'. For another, give --sheet: About." in data.notes

    def test_errors_name_the_sheets_and_their_rows(self, book):
        with pytest.raises(DataError, match="The sheets are: About, Stays"):
            tacit.load(book, sheet="stay", **FLAGS)
        with pytest.raises(DataError, match="row 7 of the file"):
            tacit.load(book, **FLAGS | {"missing": None})

    def test_the_words_survive_converting(self, book, tmp_path):
        flags = [text for name, value in FLAGS.items() for text in (f"--{name}", value)]
        assert not main(["convert", str(book), str(tmp_path / "ward.tacit"), *flags])
        assert_is_the_ward(tacit.load(tmp_path / "ward.tacit"))


@pytest.mark.parametrize("library", [pd, pl])
def test_data_frames(library, tmp_path):
    (path := tmp_path / "ward.csv").write_text(WARD.replace("NA", ""))
    assert_is_the_ward(tacit.load(library.read_csv(path), **FLAGS))


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_times_keep_their_zone(library):
    when = datetime.datetime(2024, 1, 1, 0, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Athens"))
    frame = library.DataFrame({"obs": [when], "action": [0]})
    assert tacit.load(frame).observations.tolist() == [[0.5, 0]]


def test_a_frame_of_plain_numbers_under_other_names_goes_by_position():
    schema = tacit.load({"a": [1.5], "b": [2.5], "action": [0]}, obs="a,b").schema
    assert schema.read(pd.DataFrame({"b": [4], "a": [3]}))[0].tolist() == [[3, 4]]
    assert schema.read(pd.DataFrame({"x": [4], "y": [3]})) is None
    with pytest.warns(TacitWarning, match="has no b, so its columns are taken by position"):
        assert schema.read(pd.DataFrame({"B": [4], "a": [3]})) is None


@pytest.mark.parametrize("seed", range(5))
def test_recoding_and_back_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    table = {
        "episode": np.sort(rng.integers(5, size=40)),
        "a": [*rng.choice(["x", "y", "z", None], 39), None],
        "b": np.where(rng.random(40) < 0.4, np.nan, rng.normal(size=40)),
        "action": list(rng.choice(["go", "stop"], 40)),
    }
    one = tacit.load(table, obs="a,b", missing="carry")
    order = {"a": ["z", "w", "x", "y"], "action": ["stop", "go"]}
    other = tacit.load(table, obs="b,a", missing="carry", categorical=order)
    for data, like in ((one, other), (other, one)):
        found = encoding.recoded(data, like.schema)
        assert found.observations.tolist() == like.observations.tolist()
        assert found.actions.tolist() == like.actions.tolist()


class TestThePolicy:
    """In the log, a fever is cooled, except in the children's ward."""

    @pytest.fixture(scope="class")
    @classmethod
    def log(cls):
        rng = np.random.default_rng(0)
        frame = pd.DataFrame(
            {
                "episode": np.arange(600) // 3,
                "ward": rng.choice(["adults", "children", "elderly"], 600),
                "temperature": rng.choice([36.5, 37, 37.5, 40], 600),
            }
        )
        frame.loc[2::3, "temperature"] = np.nan
        fever = frame["temperature"].ffill() > 39
        frame["care"] = np.where(
            fever, np.where(frame["ward"] == "children", "call", "cool"), "wait"
        )
        return frame.assign(reward=rng.normal(size=600))

    @pytest.fixture(scope="class")
    @classmethod
    def policy(cls, log, tmp_path_factory):
        data = tacit.load(log, obs="ward,temperature", action="care", missing="carry")
        run = tacit.train(tacit.BC(), data=data, steps=1500, out=tmp_path_factory.mktemp("run"))
        return tacit.load_policy(run.folder)

    def test_takes_a_row_and_answers_in_words(self, policy):
        row = {"temperature": 40, "ward": "Children", "bed": 4}
        assert (policy.predict(row, words=True), policy.predict(row)) == ("call", 0)
        assert policy.predict(pd.Series(row | {"ward": "adults"}), words=True) == "cool"
        assert json.dumps(policy.predict([row, row | {"temperature": "37"}], words=True)) == (
            '["call", "wait"]'
        )

    @pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table, dict])
    def test_takes_a_frame(self, policy, log, kind):
        whole = log.dropna()
        assert policy.predict(kind(whole.to_dict("list")), words=True) == list(whole["care"])

    def test_its_controller_carries_a_value_over_a_gap(self, policy):
        controller, gap = policy.controller(), {"ward": "adults", "temperature": None}
        controller.act(gap | {"temperature": 40})
        assert controller.act(gap, words=True) == "cool"
        controller.reset()
        assert controller.act(gap, words=True) == "wait"

    def test_a_row_that_does_not_fit(self, policy):
        with pytest.raises(DataError, match="not given: temperature"):
            policy.predict({"ward": "adults"})
        with pytest.raises(DataError, match="'ward' is empty, which it never was"):
            policy.predict({"ward": None, "temperature": 37})
        with pytest.raises(DataError, match="'temperature' holds 'hot'"):
            policy.predict({"ward": "adults", "temperature": "hot"})
        with pytest.warns(TacitWarning, match="maternity, which counts as none"):
            policy.predict({"ward": "maternity", "temperature": 37})

    @pytest.mark.filterwarnings("ignore::tacit.TacitWarning")
    def test_reads_a_later_log_with_fewer_words_as_it_read_its_own(self, policy, log):
        later = log[(log["ward"] != "children") & log["temperature"].notna()]
        data = tacit.load(later, obs="temperature,ward", action="care")
        assert data.action_space == Discrete(2)
        found = tacit.estimate(policy, data, tacit.FQE(iterations=2))
        assert found.action_distance == 0


def test_words_for_an_environments_actions_need_an_order():
    table = {"obs": np.zeros((4, 4)), "action": ["push", "pull"] * 2}
    options = {"steps": 1, "episodes": 1, "evaluations": 0}
    with pytest.warns(TacitWarning, match="pull, push are taken for 0, 1"):
        tacit.train(tacit.BC(), "CartPole-v1", tacit.load(table), **options)
