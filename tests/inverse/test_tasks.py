import codecs

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import tacit
from tacit import TabularTask
from tests.probes import bits

MAP = "horizon = 5\nterminal = G\n. = -1\nG = 10\n\nA.#\n..G\n"
CHAIN = np.array([[[1, 0, 0], [0, 1, 0]], [[1, 0, 0], [0, 0, 1]], [[0, 0, 1], [0, 0, 1]]], float)


def chain(entry=None, value=None, **options):
    transitions = CHAIN.copy()
    if entry is not None:
        transitions[entry] = value
    given = {"transitions": transitions, "start": 0, "horizon": 4, "rewards": [0, 0, 1]}
    return TabularTask.from_arrays(**given | options)


class Table(gymnasium.Env):
    """Built like Gymnasium's toy-text environments, with spaces that don't start at 0."""

    observation_space, action_space = Discrete(2, start=10), Discrete(2, start=-1)
    initial_state_distrib = (1, 0)

    def __init__(self, **entries):
        self.P = {
            10: {-1: entries.get("wait", [(1, 10, 0, False)]), 0: [(1, 11, 3, True)]},
            11: {-1: [(1, 11, 0, True)], 0: [(1, 11, 0, True)]},
        }


def limited(**entries):
    return gymnasium.wrappers.TimeLimit(Table(**entries), 5)


def test_a_move_slips_to_either_side_and_walls_block_it():
    task = TabularTask.from_map("...\nXA.\n...", slip=0.2)

    def chances(state, action):
        own = (task.outcomes.state == state) & (task.outcomes.action == action)
        return dict(zip(task.outcomes.successor[own], task.outcomes.probability[own], strict=True))

    assert chances(4, 0) == pytest.approx({1: 0.8, 4: 0.1, 5: 0.1})
    assert chances(4, 3) == pytest.approx({1: 0.1, 4: 0.8, 7: 0.1})
    assert chances(2, 2) == pytest.approx({2: 0.9, 5: 0.1})
    assert chances(4, 4) == pytest.approx({4: 1})


@pytest.mark.parametrize(
    "saved",
    [
        MAP.encode(),
        codecs.BOM_UTF8 + MAP.replace("\n", "\r\n").encode(),
        MAP.encode("utf-16"),
        MAP.replace("\n", " \t\r").encode(),
        b"\n\n  A . #\n  . . G\n\nG=10\n.=-1.0\nHorizon=5\nterminal=G",
        b'horizon = 5;;\nterminal = G;;\n. = -1;;\nG = 10;;\n;;\n"A";".";"#"\n.;.;G\n',
    ],
    ids=["plain", "windows", "utf-16", "old-mac", "spaced", "spreadsheet"],
)
def test_a_map_opens_however_it_was_saved(saved, tmp_path):
    (tmp_path / "map.txt").write_bytes(saved)
    found = tacit.plan(tmp_path / "map.txt")
    assert (found.expected_return, found.probabilities.shape) == (7, (5, 6, 5))


def test_arguments_overrule_a_maps_own_lines(tmp_path):
    (tmp_path / "map").write_text(MAP)
    assert tacit.plan(f"{tmp_path / 'map'},horizon=2").expected_return == pytest.approx(-2)
    assert tacit.plan(TabularTask.from_map(MAP, {"G": 20})).expected_return == 17


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A..\n..\n...", "row 2, column 3 is missing"),
        ("A...\n...\n...", "row 1, column 4 is one too many"),
        ("A..\n.Q.\n. = 0", "row 2, column 2 holds 'Q', which has no reward"),
        ("A...\n.. .", "Row 2 .* gap at column 3"),
        ("...", "no start"),
        ("", "no rows"),
        ("A.\n. = high", "Line 2 .* needs a number"),
        ("A.\n. = nan", "Line 2 .* needs a number"),
        ("A.\n. = 0,5", "Line 2 .* needs a number"),
        ("A.\n. = 1\n. = 2", "Line 3 .* again"),
        ("A.\nhorizen = 3", "Did you mean 'horizon'"),
        ("A.\nhorizon = 2.5", "whole number"),
        ("A.\nslip = 2", "at most 1"),
        ("A.\nterminal = G", "no cell"),
        (".A\nterminal = A", "row 1, column 2, which is terminal"),
    ],
)
def test_a_malformed_map_is_named(text, message):
    with pytest.raises(tacit.TacitError, match=message):
        TabularTask.from_map(text)


def test_the_forms_of_a_tables_parts_agree():
    given = {"successors": CHAIN.argmax(axis=2, keepdims=True), "start": [1, 0, 0]}
    assert bits(chain(transitions=np.ones((3, 2, 1)), **given)) == bits(chain())
    assert bits(chain(terminal=[2])) == bits(chain(2, 0, terminal=[False, False, True]))
    assert tacit.plan(chain()).expected_return == 2
    assert tacit.plan(chain(terminal=2)).expected_return == 1
    assert tacit.plan(chain((0, 1), 0.333, horizon=2)).expected_return == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: chain((1, 0, 0), 0.7), "action 0 in state 1 sum to 0.7"),
        (lambda: chain((1, 0, 0), 0), "action 0 in state 1 sum to 0. .*terminal"),
        (lambda: chain((1, 1), [-0.5, 0, 1.5]), "Action 1 in state 1 .* -0.5"),
        (lambda: chain((2, 1, 0), np.nan), r"transitions\[2, 1, 0\] is nan"),
        (lambda: chain(transitions=CHAIN.swapaxes(0, 1)), r"\(2, 3, 3\).*swap"),
        (lambda: chain(transitions=[[[1], [1, 0]]]), "differ in length"),
        (lambda: chain(transitions=[[[1]]], successors=[[[4]]]), "leads to state 4"),
        (lambda: chain(start=[0.5, 0, 0]), "start sum to 0.5"),
        (lambda: chain(start=[2, -1, 0]), r"start\[1\] is -1"),
        (lambda: chain(start=3), "start names state 3"),
        (lambda: chain(terminal=[5]), "terminal names state 5"),
        (lambda: chain(rewards=[0, 1e300, 0]), r"rewards\[1\]"),
        (lambda: chain(rewards=[0, 1]), r"\(2,\).*\(3,\) or \(3, 2\)"),
        (lambda: chain(features=np.ones((2, 4))), r"features has shape \(2, 4\)"),
        (lambda: chain(horizon=0), "horizon must be at least 1"),
        (lambda: tacit.plan(limited(wait=[(0.5, 10, 0, False)])), "P of .* state 0 sum to 0.5"),
        (lambda: tacit.plan(limited(wait=[(1, 10)])), r"P\[10\]\[-1\] must list"),
        (lambda: tacit.plan(limited(wait=[(1, 11, 0, False)])), "ends some episodes and not"),
    ],
)
def test_a_malformed_table_is_named(make, message):
    with pytest.raises(tacit.TacitError, match=message):
        make()


def test_a_gymnasium_table_keeps_its_spaces():
    found = tacit.plan(limited())
    assert (found.expected_return, found.policy.predict(10)) == (3, 0)


def test_arrays_open_from_a_file(tmp_path, cli):
    np.savez(tmp_path / "chain.npz", transitions=CHAIN, start=0, horizon=4, rewards=[0, 0, 1])
    assert tacit.plan(tmp_path / "chain.npz").expected_return == 2
    np.savez(tmp_path / "short.npz", transitions=CHAIN, horizon=4)
    np.savez(tmp_path / "code.npz", transitions=np.array([print]), start=0, horizon=4)
    (tmp_path / "noise.txt").write_bytes(bytes(range(256)))
    for name, message in {
        "short.npz": "lacks the array 'start'",
        "code.npz": "damaged",
        "noise.txt": "not a text file",
        "absent.txt": "no file",
        "chain.npz,slip=0.1": "has no 'slip'",
    }.items():
        outcome = cli("train", "value-iteration", "--env", tmp_path / name)
        assert (outcome.status, message in outcome.err) == (2, True), outcome.err
