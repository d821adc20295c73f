"""Overcooked: its rules by hand, its maps, and the games that people played."""

import csv

import numpy as np
import pytest

import tacit
from tacit.envs.builtin.overcooked import Overcooked
from tacit.envs.builtin.overcooked.cooking import MOVES
from tacit.envs.builtin.overcooked.kitchen import LAYOUTS
from tacit.envs.games.match import CompiledMatch

GAME = "tacit/Overcooked-v0"
SMALL = "XXPXX/O1 2O/XDXSX"
LETTERS = dict(zip("nsew.i", range(6), strict=True))
ONE_ONION = "wieni"
ONE_SOUP = 3 * ONE_ONION + "wsien" + 14 * "." + "i" + "esi"
"""Cook 1's moves in SMALL, if cook 2 isn't there. The soup is taken at the first tick it can be."""


def played(layout, first, second="", **options):
    """The match after these moves, and each tick's reward."""
    match, rewards = CompiledMatch(Overcooked(layout=layout, **options)), []
    match.reset(0)
    for moves in zip(first, second.ljust(len(first), "."), strict=True):
        rewards.append(sum(match.move(LETTERS[move])[0] for move in moves))
    return match, rewards


ROOMY = "XXPXX/O1  O/XDXSX/XX2XX/XXXXX"


def test_a_soup_takes_three_onions_and_twenty_ticks_and_earns_twenty():
    assert MOVES == ("north", "south", "east", "west", "stay", "interact")
    _, rewards = played(ROOMY, ONE_SOUP)
    assert rewards == [0] * (len(ONE_SOUP) - 1) + [20]
    assert sum(played(ROOMY, ONE_SOUP.replace(".", "", 1))[1]) == 0


def test_shaping_pays_for_each_step_towards_a_soup_and_not_for_a_spare_dish():
    _, rewards = played(ROOMY, ONE_SOUP + "wwsi", shaping=True)
    assert [reward for reward in rewards if reward] == [3, 3, 3, 3, 5, 20]


@pytest.mark.parametrize(
    ("first", "second", "places"),
    [("e", "w", [0, 2]), ("ee", ".w", [1, 2]), ("ee", "..", [1, 2]), ("ew", ".w", [0, 1])],
    ids=["one cell", "swap", "occupied", "follow"],
)
def test_cooks_never_share_or_swap_cells_but_always_turn(first, second, places):
    world = played(SMALL, first, second)[0].state.world
    assert (world.places.tolist(), world.facing[0]) == (places, LETTERS[first[-1]])


def test_the_first_cook_acts_first_so_a_thing_crosses_a_counter_in_one_tick():
    layout = "XXXPX/O1X2S/XDXXX"
    assert played(layout, "wiei", "w..i")[0].state.world.held.tolist() == [0, 1]
    mirrored = played(layout.translate({49: 50, 50: 49}), "w..i", "wiei")[0].state.world
    assert (mirrored.held.tolist(), mirrored.counters.sum()) == ([0, 0], 1)


@pytest.mark.slow
def test_a_game_has_400_ticks_in_either_seat_and_on_either_path():
    blank = tacit.Policy.create(*Overcooked().sides[0], (4,), np.random.default_rng(0))
    for partner, seat in ((blank, 1), (blank, 2), (lambda obs: 4, 2)):
        data = tacit.collect(blank, GAME, 1, partners=partner, seat=seat)
        assert (data.steps, data.terminated.tolist()) == (400, [False])


def test_a_view_is_the_cooks_own_and_hides_the_move_just_made():
    match, swapped = played(SMALL, "wi", "e.")[0], played("XXPXX/O2 1O/XDXSX", "e.", "wi")[0]
    assert match.view(0).tolist() == swapped.view(1).tolist() != match.view(1).tolist()
    before = match.view(1)
    match.move(LETTERS["e"])
    assert match.view(1).tolist() == before.tolist()


def test_random_seats_start_each_cook_in_both_places():
    match, starts = CompiledMatch(Overcooked(layout=SMALL, random_seats=True)), set()
    for seed in range(12):
        match.reset(seed)
        starts.add(tuple(match.state.world.places.tolist()))
    assert starts == {(0, 2), (2, 0)}


@pytest.mark.parametrize(
    "saved",
    [
        b"XXPXX\nO  2O\nX1  X\nXDXSX",
        b"\xef\xbb\xbf\r\n  xxpxx \r\n  o..2o\r\n  x1..x\r\n  xdxsx\r\n\r\n",
        b"X,X,P,X,X\nO,,,2,O\nX,1,,,X\nX,D,X,S,X\n,,,,\n",
        "X\tX\tP\tX\tX\nO\t\t\t2\tO\nX\t1\t\t\tX\nX\tD\tX\tS\tX\n".encode("utf-16"),
    ],
)
def test_a_map_opens_as_people_save_it(saved, tmp_path):
    (tmp_path / "map.txt").write_bytes(saved)
    assert Overcooked(layout=tmp_path / "map.txt").layout == LAYOUTS["cramped_room"]


@pytest.mark.parametrize(
    ("layout", "words"),
    [
        ("cramped", "no layout or file 'cramped'.*cramped_room"),
        ("XXPXX/O1T2O/XDXSX", "row 2, column 3 holds 'T'"),
        ("XXPX/O1 2 X/XDXSX", "floor at row 2, column 5 is open"),
        ("XXPXX/O1  O/XDXSX", "marked 2 for that cook, and has none"),
        ("XXPXX/O112O/XDXSX", "at row 2, column 2 and at row 2, column 3"),
        ("XXXXX/O1 2O/XDXSX", "it has no pot"),
        ("PXXXX/O1 2O/XDXSX", "neither cook can get to the pot at row 1, column 1"),
        ("XXXXPX/O1XX2S/XXXXDX", "pot at row 1, column 5 and also to onions"),
        ("XPXX/O12S/XXDX", "pot at row 1, column 2 and also to dishes"),
        ("/".join(20 * [20 * "X"]), "400 cells, and the limit is 256"),
    ],
)
def test_a_map_that_makes_no_soup_names_the_cell(layout, words):
    with pytest.raises(tacit.TacitError, match=words):
        tacit.evaluate(lambda obs: 4, f"{GAME},layout={layout}", 1)


def recording(path, **changes):
    """Cook 1 turns to the onions, takes one and walks east."""
    rows = []
    for step, (x, way, held, move) in enumerate(
        [
            (1, [0, -1], 0, [-1, 0]),
            (1, [-1, 0], 0, "INTERACT"),
            (1, [-1, 0], 1, [1, 0]),
            (2, [1, 0], 1, [0, 0]),
        ]
    ):
        first = {"position": [x, 1], "orientation": way}
        first |= {"held_object": {"name": "onion"}} if held else {}
        players = [first, {"position": [3, 1], "orientation": [0, -1]}]
        row = {"layout_name": "galley", "workerid_num": 7, "joint_action": [move, [0, 0]]}
        row |= {"state": {"players": players, "objects": {}}, "reward": 0}
        rows.append(row | {"layout": SMALL.split("/")} | (changes if step == 1 else {}))
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return path


def test_a_seat_is_refused_for_data_that_is_no_recording(tmp_path):
    (path := tmp_path / "steps.csv").write_text("obs,action,done\n0.5,1,0\n0.7,0,1\n")
    tacit.load(path).save(tmp_path / "steps.tacit")
    for each in (path, tmp_path / "steps.tacit"):
        with pytest.raises(tacit.TacitError, match="recorded games"):
            tacit.load(each, seat=1)


def test_a_recording_opens_as_what_each_cook_saw(tmp_path):
    path = recording(tmp_path / "games.csv")
    both, second = tacit.load(path), tacit.load(path, layout="galley", seat=2)
    assert (both.actions.tolist(), second.actions.tolist()) == ([3, 5, 2] + 5 * [4], 4 * [4])
    assert both.observations[3].tolist() == played(SMALL, "wie")[0].view(0).tolist()
    assert second.observations[3].tolist() == played(SMALL, "wie")[0].view(1).tolist()
    with pytest.raises(tacit.TacitError, match=r"None of these games .* galley"):
        tacit.load(path, layout="cramped_room")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"joint_action": [[0, 0], [0, 0]]},
            "Step 1 of pair 7 in galley, in row 3 .*cook 1 holds nothing, but .* says onion",
        ),
        ({"reward": 5}, "Step 1 .* serves 0 soups, and has a reward of 5"),
        ({"joint_action": [[2, 0], [0, 0]]}, "row 3 .*'joint_action' is no joint_action"),
        ({"state": "__import__('os').getcwd()"}, "row 3 .*'state' is no state"),
        (
            {"state": {"players": 2 * [{"position": [0, 0]}]}},
            "row 1, column 1 of the map, which is no floor",
        ),
    ],
)
def test_a_recording_that_breaks_the_rules_names_the_step(changes, words, tmp_path):
    with pytest.raises(tacit.TacitError, match=words):
        tacit.load(recording(tmp_path / "games.csv", **changes))


def test_games_are_told_apart_by_their_pair_and_their_ticks_in_any_order(tmp_path):
    header, *rows = recording(tmp_path / "one.csv").read_text().splitlines()
    pairs = [
        f"{row.replace(',7,', f',{pair},')},{n}" for n, row in enumerate(rows) for pair in (7, 8)
    ]
    (path := tmp_path / "four.csv").write_text("\n".join([f"{header},cur_gameloop", *2 * pairs]))
    games, one = tacit.load(path, seat=1), tacit.load(tmp_path / "one.csv", seat=1)
    assert games.lengths.tolist() == [4] * 4
    assert np.array_equal(games[3].observations, one.observations)
    assert tacit.load(path, action="none").actions is None


def test_the_step_is_named_among_several_files_too_and_a_seat_converts(cli, tmp_path):
    good, bad = recording(tmp_path / "a.csv"), recording(tmp_path / "b.csv", reward=5)
    with pytest.raises(tacit.TacitError, match=r"b\.csv: Step 1 of pair 7"):
        tacit.load([good, bad])
    assert cli("convert", good, tmp_path / "out.tacit", "--data-seat", "1").status == 0
    assert len(tacit.load(tmp_path / "out.tacit")) == 1


def test_a_file_of_several_kitchens_needs_one_chosen_and_the_game_chooses(
    cli, shared_data, tmp_path
):
    path = shared_data / "people/overcooked_2019_test.csv.gz"
    with pytest.raises(
        tacit.TacitError, match=r"several kitchens: .*forced_coordination.*--layout"
    ):
        tacit.load(path)
    flags = ("--env", f"{GAME},layout=coordination_ring", "--data", path, "--data-seat", 1)
    small = ("--steps", 1000, "--evaluations", 0, "--episodes", 1, "--out", tmp_path / "clone")
    assert cli("train", "bc", *flags, *small, "--json").json["drawn_return_mean"] > 5


@pytest.mark.slow
def test_the_rules_give_every_transition_and_reward_that_was_recorded(shared_data):
    """`load` replays each step, and raises at the first that differs."""
    paths = [shared_data / f"people/overcooked_2019_{part}.csv.gz" for part in ("train", "test")]
    games = [tacit.load(path, layout=layout, seat=1) for path in paths for layout in LAYOUTS]
    assert sum(own.steps - len(own) for own in games) == 91_026
    assert sum(own.rewards.sum() for own in games) == 20 * (693 + 670)


def test_the_terminal_draws_the_kitchen(cli, monkeypatch, tmp_path):
    moves = iter(["e", "int"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(moves))
    flags = ("--env", f"{GAME},layout={SMALL},max_episode_steps=4", "--episodes", 1, "--no-web")
    outcome = cli("play", f"{__name__}:idle", *flags, "--out", tmp_path / "me")
    assert "O  ⇑     →o O" in outcome.out
    assert tacit.load(tmp_path / "me").actions.tolist() == [2, 5]


def idle(obs):
    return 4
