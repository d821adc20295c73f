import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import tacit
from tacit.core import trees
from tacit.data.formats import arrow, targets

NAMES = ["out.tacit", "out-v0", "out.hdf5", "out.parquet", "out.csv", "out.tsv"]


@pytest.fixture
def source(clean, tmp_path):
    clean.save(tmp_path / "source")
    return tmp_path / "source"


@st.composite
def datasets(draw):
    lengths = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    steps, count = sum(lengths), len(lengths)

    def array(rows, shapes=((), (1,), (3,), (2, 2)), dtypes=("f4", "f8", "i8", "u1")):
        dtype = np.dtype(draw(st.sampled_from(dtypes)))
        most = 2.0**100 if dtype.kind == "f" else 255
        elements = {"min_value": -most * (dtype != "u1"), "max_value": most}
        return draw(arrays(dtype, (rows, *draw(st.sampled_from(shapes))), elements=elements))

    keys = st.lists(st.text("aB0 =,.[é", min_size=2, max_size=3), min_size=1, max_size=2)
    observations = {
        "array": lambda: array(steps + count),
        "dict": lambda: {key: array(steps + count) for key in draw(keys)},
        "tuple": lambda: (array(steps + count), {"inner": array(steps + count)}),
    }[draw(st.sampled_from(["array", "dict", "tuple"]))]()
    return tacit.Episodes.from_lengths(
        observations,
        array(steps),
        array(steps, ((), (2,)), ("f4", "f8")),
        lengths=lengths,
        terminated=draw(arrays(bool, count)),
    )


@pytest.mark.parametrize("name", NAMES)
@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(data=datasets(), choices=st.data())
def test_a_round_trip_changes_no_number_and_no_end(
    name, tmp_path_factory, assert_same, data, choices
):
    path = tmp_path_factory.mktemp("trip") / name
    target = targets.by_name(path)
    if target not in ("minari", "d4rl"):
        data = data.replace(has_final=choices.draw(arrays(bool, len(data))))
        data = data.replace(rewards=choices.draw(st.sampled_from([data.rewards, None])))
    targets.write(data, path, target)
    loaded = tacit.load(path)
    assert_same(loaded, data)
    if target == "minari":  # Its arrays have the shapes of their spaces.
        data = data.fitted_to(*data.spaces(), "its own spaces")
    shapes = [trees.tree_map(np.shape, each.observations) for each in (loaded, data)]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("name", NAMES)
def test_matrices_with_vector_rewards_are_not_taken_for_episodes(name, tmp_path, assert_same):
    states = np.arange(16.0).reshape(4, 2, 2)
    data = tacit.Episodes.from_arrays(states, states[:3] / 7, np.ones((3, 2)))
    targets.write(data, tmp_path / name, targets.by_name(tmp_path / name))
    assert_same(tacit.load(tmp_path / name), data)


@pytest.mark.parametrize("name", NAMES)
def test_whole_floats_stay_continuous(name, tmp_path):
    data = tacit.Episodes.from_arrays([0.5, 1.5], [-2.0, 2.0], [0, 0], next_observations=[1.5, 2])
    targets.write(data, tmp_path / name, targets.by_name(tmp_path / name))
    assert isinstance(tacit.load(tmp_path / name).spaces()[1], Box)


@pytest.mark.parametrize("name", NAMES[:4])
def test_stated_spaces_are_kept(name, cli, source, tmp_path):
    assert cli("convert", source, tmp_path / name, "--action-space", "discrete:7").status == 0
    assert tacit.load(tmp_path / name).action_space == Discrete(7)


def test_public_files_survive_every_format(cli, shared_data, tmp_path, assert_same):
    for index, file in enumerate(["minari/pendulum_dict/arrow-v0", "d4rl/hopper_v2_layout.hdf5"]):
        path = original = shared_data / "demos" / file
        for name in NAMES:
            assert cli("convert", path, tmp_path / f"{index}{name}").status == 0
            path = tmp_path / f"{index}{name}"
        assert_same(tacit.load(path), tacit.load(original))


def test_minari_itself_opens_the_result(cli, source, clean, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "home"))
    assert cli("convert", source, tmp_path / "home/lab/maze-v0", "--json").json["episodes"] == 3
    dataset = minari.load_dataset("lab/maze-v0")
    assert (dataset.id, dataset.total_steps, dataset.action_space) == (
        "lab/maze-v0",
        9,
        Discrete(3),
    )
    assert list(minari.list_local_datasets()) == ["lab/maze-v0"]
    episode = dataset[1]
    assert episode.observations[-1].tolist() == clean.final_observations[1].tolist()
    assert (episode.rewards.tolist(), episode.truncations.tolist()) == ([0, 2], [False, True])


@pytest.mark.parametrize(
    ("name", "lacks"), [("out-v0", "rewards and the last observation"), ("out.h5", "rewards.")]
)
def test_nothing_is_made_up_unless_asked(name, lacks, cli, written, tmp_path):
    path = written("obs,action,done\n1.5,0,0\n2.5,1,1\n")
    refused = cli("convert", path, tmp_path / name)
    assert (refused.status, list(tmp_path.iterdir())) == (2, [path])
    assert f"lacks: {lacks}" in refused.err
    assert "made up" in cli("convert", path, tmp_path / name, "--fill").err
    assert tacit.load(tmp_path / name).rewards.tolist() == [0, 0]


def test_a_key_cannot_become_a_formula(tmp_path):
    data = tacit.Episodes.from_arrays({'=1+1,"=2\n@x': [1.5]}, [0])
    targets.write(data, tmp_path / "a", "csv")
    header, _ = (tmp_path / "a").read_text().splitlines()
    assert all(name[0].isalpha() for name in header.split(","))
    assert list(tacit.load(tmp_path / "a").observations) == ['=1+1,"=2\n@x']


@pytest.mark.parametrize("name", ["out.csv", "out-v0"])
def test_only_overwrite_replaces(name, cli, source, tmp_path):
    assert cli("convert", source, tmp_path / name).status == 0
    assert "--overwrite" in cli("convert", source, source, tmp_path / name).err
    assert cli("convert", source, source, tmp_path / name, "--overwrite").status == 0
    assert len(tacit.load(tmp_path / name)) == 6
    assert {path.name for path in tmp_path.iterdir()} == {"source", name}


def test_the_input_is_never_touched(cli, source, tmp_path):
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source)
    for out in (source, tmp_path / "link", tmp_path):
        outcome = cli("convert", source, out, "--to", "minari", "--overwrite")
        assert (outcome.status, "would change the input" in outcome.err) == (2, True)
    assert source.read_bytes() == before


def test_a_folder_of_other_things_is_never_replaced(cli, source, written):
    kept = written("dear", "work-v0/thesis.txt")
    assert cli("convert", source, kept.parent, "--overwrite").status == 2
    assert kept.read_text() == "dear"


def test_a_failed_write_leaves_what_was_there(cli, source, written, monkeypatch):
    def fail(_, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(arrow, "write_parquet", fail)
    out = written("old", "out.parquet")
    outcome = cli("convert", source, out, "--overwrite")
    assert (outcome.status, "No space left" in outcome.err) == (2, True)
    assert (out.read_text(), set(out.parent.iterdir())) == ("old", {source, out})


@pytest.mark.parametrize(("rest", "message"), [([], "PATH OUT"), (["out.xlsx"], "--to")])
def test_an_unclear_request_is_refused(rest, message, cli, source):
    outcome = cli("convert", source, *rest)
    assert (outcome.status, message in outcome.err) == (2, True)
