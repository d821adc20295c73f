"""CSV and JSON as people save them."""

import csv
import gzip
import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest

import tacit
from tacit.core.errors import DataError
from tacit.data.formats import arrow, delimited, text

NAMES = "episode obs_0 obs_1 action reward next_obs_0 next_obs_1 terminated truncated"


@pytest.fixture
def rows(steps):
    episodes = [0, 0, 0, 1, 1, 2, 2, 2, 2]
    columns = (episodes, *(array.tolist() for array in steps.values()))
    return [
        NAMES.split(),
        *(
            [str(cell) for cell in (number, *obs, action, reward, *reached, int(end), int(cut))]
            for number, obs, action, reward, end, cut, reached in zip(*columns, strict=True)
        ),
    ]


def joined(rows, separator=",", end="\n", **options):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, lineterminator=end, **options).writerows(rows)
    return file.getvalue()


def changed(rows, change, columns=range(9)):
    body = [[change(c) if i in columns else c for i, c in enumerate(row)] for row in rows[1:]]
    return [rows[0], *body]


def headed(rows, header):
    return joined([header.split(","), *rows[1:]])


def vectors(rows, form):
    header = ["episode", "obs", "action", "reward", "next_obs", "terminated", "truncated"]
    body = [[r[0], form.format(*r[1:3]), *r[3:5], form.format(*r[5:7]), *r[7:]] for r in rows[1:]]
    return [header, *body]


def commas(rows):
    return changed(rows, lambda cell: cell.replace(".", ","))


def spaced_labels(rows, separator):
    named = [["episode id", *rows[0][1:]], *rows[1:]]
    return joined(changed(named, lambda cell: f"run {cell}", (0,)), separator)


VARIANTS = {
    "clean": joined,
    "semicolons": lambda rows: joined(rows, ";"),
    "tabs": lambda rows: joined(rows, "\t"),
    "bars": lambda rows: joined(rows, "|"),
    "aligned": lambda rows: "".join("".join(f"{c:>12}" for c in row) + "\n" for row in rows),
    "space after comma": lambda rows: joined(rows).replace(",", ", "),
    "trailing separator": lambda rows: joined(rows).replace("\n", ",\n"),
    "decimal commas": lambda rows: joined(commas(rows), ";"),
    "decimal commas and tabs": lambda rows: joined(commas(rows), "\t"),
    "quoted decimal commas": lambda rows: joined(commas(rows)),
    "all quoted": lambda rows: joined(rows, quoting=csv.QUOTE_ALL),
    "byte-order mark": lambda rows: joined(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: joined(rows, "\t", "\r\n").encode("utf-16"),
    "utf-16 unmarked": lambda rows: joined(rows).encode("utf-16-be"),
    "latin-1": lambda rows: joined([[*row, "é"] for row in rows]).encode("latin-1"),
    "windows": lambda rows: joined(rows, end="\r\n"),
    "old mac": lambda rows: joined(rows, end="\r"),
    "no last newline": lambda rows: joined(rows).strip(),
    "gzip": lambda rows: gzip.compress(joined(rows).encode()),
    "upper case": lambda rows: headed(rows, NAMES.upper().replace(" ", ",")),
    "words": lambda rows: headed(
        rows,
        "Episode ID, State 1,State 2,Action,Reward (pts),Next State 1,nextState2,Terminal,Timeout",
    ),
    "named parts": lambda rows: headed(
        rows, "traj,state_x,state_y,act,rew,state_x_next,state_y_next,is_terminal,timeouts"
    ),
    "numpy's header": lambda rows: "# " + joined(rows, " "),
    "title": lambda rows: "Robot log, 3 March\n\nseed,42\n" + joined(rows),
    "padded title": lambda rows: "Export,2024,,,,,,,\n,,,,,,,,\n" + joined(rows),
    "sep line": lambda rows: "sep=;\n" + joined(rows, ";"),
    "units": lambda rows: joined([rows[0], list("-mm--mm--"), *rows[1:]]),
    "empty rows": lambda rows: joined([*rows[:3], [], [""] * 9, ["  "], *rows[3:], [], []]),
    "comment": lambda rows: joined([*rows[:3], ["# paused"], *rows[3:]]),
    "index column": lambda rows: joined([[i - 1 if i else "", *r] for i, r in enumerate(rows)]),
    "columns reversed": lambda rows: joined([row[::-1] for row in rows]),
    "TRUE": lambda rows: joined(changed(rows, {"0": "FALSE", "1": "TRUE"}.get, (7, 8))),
    "yes": lambda rows: joined(changed(rows, {"0": "no", "1": " Yes"}.get, (7, 8))),
    "1.0": lambda rows: joined(changed(rows, lambda cell: f"{cell}.0", (0, 3, 7, 8))),
    "blank for false": lambda rows: joined(changed(rows, {"0": "", "1": "1"}.get, (7, 8))),
    "named episodes": lambda rows: joined(changed(rows, lambda cell: f"run {cell}", (0,))),
    "tabs, and spaces in labels": lambda rows: spaced_labels(rows, "\t"),
    "space after comma, and in labels": lambda rows: spaced_labels(rows, ",").replace(",", ", "),
    "tabs, and a space in one note": lambda rows: joined(
        [[*row, {0: "note", 4: "try 2"}.get(i, "ok")] for i, row in enumerate(rows)], "\t"
    ),
    "tabs and spaces between cells": lambda rows: "".join(
        f"{row[0]}\t{' '.join(row[1:])}\n" for row in rows
    ),
    "minus sign": lambda rows: joined(rows).replace("-", "−"),
    "interleaved": lambda rows: joined([rows[i] for i in (0, 6, 1, 4, 7, 2, 5, 8, 3, 9)]),
    "lists": lambda rows: joined(vectors(rows, "[{}, {}]")),
    "unquoted lists": lambda rows: joined(vectors(rows, "[{}, {}]")).replace('"', ""),
    "tuples": lambda rows: joined(vectors(rows, "({}, {})")),
    "numpy's print": lambda rows: joined(vectors(rows, "[ {}\n {} ]")),
    "numpy's repr": lambda rows: joined(vectors(rows, "array([{}, {}], dtype=float32)")),
    "numpy's scalars": lambda rows: joined(vectors(rows, "[np.float64({}), np.float64({})]")),
    "bare vectors": lambda rows: joined(vectors(rows, "{} {}")),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_equals_the_clean_file(variant, parser, rows, written, clean, assert_same):
    assert_same(tacit.load(written(VARIANTS[variant](rows))), clean)


@pytest.mark.parametrize(
    ("variant", "note"),
    [
        ("empty rows", "Skipped 5 rows"),
        ("title", "Skipped 2 lines"),
        ("decimal commas", "decimal commas"),
        ("index column", "left unread: unnamed 0"),
        ("interleaved", "put in order"),
        ("blank for false", "count as false"),
    ],
)
def test_nothing_happens_in_silence(variant, note, rows, written):
    assert note in " ".join(tacit.load(written(VARIANTS[variant](rows))).guesses())


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        (1, "nan", "empty or NaN"),
        (1, "", "empty or NaN"),
        (2, "1e300", "infinite in single precision"),
        (2, "#DIV/0!", "not a number"),
        (2, "1,234", "thousands or a fraction"),
        (2, "1_0", "not a number"),
        (3, "", "empty or NaN"),
        (4, "NaN", "empty or NaN"),
        (4, "(3)", "negative number or a vector"),
        (5, "", "empty or NaN"),
        (7, "2", "0 or 1"),
        (7, "", "empty or NaN"),
        (0, "", "is empty"),
    ],
)
def test_a_bad_cell_is_named(column, cell, problem, parser, rows, written):
    rows[7][column] = cell
    with pytest.raises(DataError, match=rf"row 10 of the file .*'{rows[0][column]}'.*{problem}"):
        tacit.load(written("Title\n" + joined([*rows[:2], [], *rows[2:]])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("obs,action\n", "no steps"),
        ("obs,action\n1,0\n2,1\n3\n4,0\n", "Row 4 of the file has 1 cell, and there are 2"),
        ("obs,action\n1,0\n2,1\n3,0,7\n", "Row 4 of the file has 3 cells"),
        ("obs,action\n[1 2],0\n[1 2 3],1\n[3 4],0\n", r"row 3 .* shape \(3,\)"),
        ("obs,action\n[1 2 ... 8 9],0\n", "numbers left out"),
        ("obs,action\n[1 2],0\n[1 2,1\n", "brackets don't match"),
        ("obs,action\n1,left\n2,1\n", "'left', which is not a number"),
        ('obs,action,note\n1,0,"a\n2,1,b\n', "never closes"),
        ("obs,action\n#N/A,#N/A\n1,0\n2,1\n", "row 2 of the file"),
        ("obs,obs,action\n1,2,0\n", "Two columns"),
        ("obs,observation,action\n1,2,0\n", "Choose with --obs"),
        ("obs_0,obs_2,action\n1,2,0\n", "skip or repeat"),
        ("x,v,push\n1,2,0\n", "The columns are: x, v, push. Choose with --obs A,B,C --action D"),
        ("obs,action\n1,0\n2,1\nTotal,1\n", "'Total'"),
        ('{"obs": [1], "action": 0}\n{"obs": [2], "act', "Line 2 is not JSON"),
        ('{"obs": [1], "action": 0}\n\n{"action": 1}', "line 3, column 'obs' .*is empty"),
        ('{"obs": [1], "action": 0}\n7', "line 2"),
        ('// Monday\n{"obs": [1], "action": 0}', "Line 1 is not JSON"),
    ],
)
def test_what_is_unclear_is_refused(content, message, written):
    with pytest.raises(DataError, match=message):
        tacit.load(written(content))


@pytest.mark.parametrize("obs", ["x,v", "x..v", "0,1", "0:2", "X, V", [0, "v"]])
def test_columns_can_be_chosen(obs, written):
    data = tacit.load(
        written("x,v,push,reward\n1,2,0,5\n3,4,1,6\n"), obs=obs, action="p*", reward="none"
    )
    assert data.observations.tolist() == [[1, 2], [3, 4]]
    assert (data.actions.tolist(), data.rewards) == ([0, 1], None)


def test_a_chosen_column_must_exist(written):
    with pytest.raises(DataError, match=r"--action asks for 'psuh'.* x, push"):
        tacit.load(written("x,push\n1,0\n"), obs="x", action="psuh")


def test_chosen_observations_find_their_next_ones(written):
    data = tacit.load(written("x,next_x,action\n1,2,0\n2,3,0\n7,8,1\n"), obs="x")
    assert data.final_observations.tolist() == [3, 8]


@pytest.mark.parametrize("header", ["", "0,1,2\n"])
def test_columns_without_names_are_numbered(header, written):
    data = tacit.load(written(f"{header}0.5,1.5,1\n2.5,3.5,0\n"), obs="0..1", action=2)
    assert data.observations.tolist() == [[0.5, 1.5], [2.5, 3.5]]


@pytest.mark.parametrize("first", ["#DIV/0!,1", "#N/A,1", "about 2,1"])
def test_a_damaged_first_row_is_no_title(first, written):
    with pytest.raises(DataError, match=r"row 1 of the file .*(not a number|empty)"):
        tacit.load(written(f"{first}\n2.5,0\n3.5,1\n"), obs=0, action=1)


def test_tabs_part_the_cells_of_a_file_without_a_header_too(written):
    data = tacit.load(written("run 1\t5\t0\nrun 2\t6\t1\n"), episode=0, obs=1, action=2)
    assert (data.lengths.tolist(), data.observations.tolist()) == ([1, 1], [5, 6])


def test_files_agree_on_the_order_of_their_columns(written):
    first = written("state_x,state_v,action\n1,2,0\n", "a")
    second = written("state_v,state_x,action\n2,1,0\n", "b")
    assert tacit.load([first, second]).observations.tolist() == [[1, 2], [1, 2]]


def test_columns_about_a_vector_are_not_part_of_it(written):
    data = tacit.load(written("obs_x,obs_y,action_push,action_prob\n1,2,0,0.5\n3,4,1,0.5\n"))
    assert data.actions.tolist() == [0, 1]


def test_numbered_columns_are_in_the_order_of_their_numbers(written):
    names = sorted(f"s{index}" for index in range(12))
    data = tacit.load(written(f"{','.join(names)},a\n{','.join(n[1:] + '.5' for n in names)},0\n"))
    assert data.observations.tolist() == [(np.arange(12) + 0.5).tolist()]


def test_a_row_without_an_action_holds_the_last_observation(written):
    data = tacit.load(written("obs,action,reward,terminated\n1,0,1,0\n2,1,1,1\n3,,,\n7,1,1,0\n"))
    assert (data.lengths.tolist(), data.terminated.tolist()) == ([2, 1], [True, False])
    assert (data.final_observations[0], data.has_final.tolist()) == (3, [True, False])


def test_parallel_environments_are_told_apart(written):
    content = "env_id,obs,action,done\n0,1,0,0\n1,11,0,0\n0,2,0,1\n1,12,0,0\n0,3,0,1\n1,13,0,1\n"
    data = tacit.load(written(content))
    assert [part.observations.tolist() for part in data] == [[1, 2], [3], [11, 12, 13]]


@pytest.mark.parametrize("counts", ["0 0 1 1", "Mon Tue Wed Thu"])
def test_a_counter_of_something_else_splits_nothing(counts, written):
    data = tacit.load(written("t,obs,action\n" + "".join(f"{t},1,0\n" for t in counts.split())))
    assert len(data) == 1
    assert "doesn't count steps" in " ".join(data.notes)


def test_whole_numbers_may_turn_to_fractions_far_down(written, monkeypatch):
    monkeypatch.setattr(delimited, "_PIECE", 20)
    data = tacit.load(written("obs,action,reward\n" + "1,0,1\n" * 300 + "1,0,0.5\n"))
    assert data.returns.tolist() == [300.5]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    "content",
    ["°C,€\n1,2\n", "#,.,.\n.,A,G\n", "a,b\n" + "Île,1\n" * 30_000],
    ids=["units", "map", "long"],
)
def test_text_is_read_in_the_encoding_that_it_has(content, encoding, written):
    assert text.read(written(content.encode(encoding))) == content


def test_a_small_table_needs_no_arrow(written, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow.csv", None)
    assert tacit.load(written("obs,action\n1.5,0\n")).observations.tolist() == [1.5]


def test_arrows_threads_get_nothing_of_pythons_to_hold():
    content = joined([["obs", "action"]]).encode()
    before = sys.getrefcount(content)
    reader = arrow.reader(content)
    assert sys.getrefcount(content) == before
    assert reader.read() == b"obs,action\n"


JSON_FORMS = {
    "lines": lambda records: "".join(json.dumps(record) + "\n" for record in records),
    "blank lines": lambda records: "\r\n\r\n".join(map(json.dumps, records)).encode("utf-8-sig"),
    "array": json.dumps,
    "indented array": lambda records: json.dumps(records, indent=1).encode("utf-16"),
    "wrapped": lambda records: json.dumps({"env": "Maze", "steps": records}),
    "columns": lambda records: json.dumps({key: [r[key] for r in records] for key in records[0]}),
    "pandas": lambda records: pd.DataFrame(records).to_json(),
    "numbers as text": lambda records: re.sub(r"(-?[\d.]+)", r'"\1"', json.dumps(records)),
    "an episode a line": lambda records: "\n".join(
        json.dumps({key: [record[key] for record in records[a:b]] for key in records[0]})
        for a, b in ((0, 3), (3, 5), (5, 9))
    ),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json(form, steps, written, clean, assert_same):
    records = [{key: array[row].tolist() for key, array in steps.items()} for row in range(9)]
    assert_same(tacit.load(written(JSON_FORMS[form](records))), clean)


def test_nested_json_gives_dict_observations(written):
    line = {"obs": {"arm": [1, 2], "a b/c": {"x": 3}}, "action": 1, "info": {"note": "hi"}}
    data = tacit.load(written(f"{json.dumps(line)}\n" * 2))
    assert data.observations["arm"].tolist() == [[1, 2]] * 2
    assert data.observations["a b/c"]["x"].tolist() == [3, 3]
