"""Flows, chunks and cameras, on probes whose right answers are known."""

import warnings

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import tacit
from tacit.core.errors import SettingError
from tacit.data.sampler import Sampler
from tacit.envs import factory
from tacit.nn import Encoder, images
from tacit.rl import Problem
from tacit.studies.shipped import people
from tests.probes import Counter, Quiz, exported_actions, on_host

SMALL = tacit.FlowBC(hidden=(32, 32), batch=64, learning_rate=0.01)
QUIET = {"evaluations": 0, "episodes": 2, "progress": False}


def in_episodes(obs, actions, length, **options):
    ends = np.arange(1, len(actions) + 1) % length == 0
    return tacit.Episodes.from_arrays(obs, actions, truncations=ends, **options)


class Ramp(Counter):
    action_space = Box(-50, 50, (1,))


@pytest.fixture(scope="module")
def two_ways():
    """Each episode counts up or down from 0, and the observation never shows which."""
    times = np.tile(np.arange(4.0), 100)
    actions = np.repeat(np.arange(100) % 2 * 2 - 1, 4) * (times + 5)
    data = in_episodes(times[:, None], actions[:, None], 4)
    with warnings.catch_warnings(action="ignore", category=tacit.TacitWarning):
        return tacit.train(
            SMALL.replace(execute=4), Ramp(time_limit=4), data, steps=1500, **QUIET
        ).policy


def commits_to_a_way(actions):
    """`actions` has a row for each episode."""
    np.testing.assert_allclose(np.median(abs(actions), axis=0), [5, 6, 7, 8], atol=0.3)
    assert (np.sign(actions) == np.sign(actions[:, :1])).mean() > 0.97
    return 0.25 < (actions[:, 0] > 0).mean() < 0.75


@pytest.mark.parametrize("place", [lambda env: env, on_host], ids=["compiled", "host"])
def test_a_flow_takes_one_of_two_ways_and_keeps_to_it(place, two_ways):
    played = tacit.collect(two_ways, place(Ramp(time_limit=4)), 60)
    assert commits_to_a_way(played.actions.reshape(60, 4))


def test_a_controller_plays_its_queue_and_a_reset_empties_it(two_ways, tmp_path):
    def play(controller):
        controller.reset()
        controller.act([0.0])
        controller.reset()
        return [controller.act([time])[0] for time in range(4)]

    two_ways.save(tmp_path / "policy")
    first, again = (
        two_ways.controller(seed=1),
        tacit.load_policy(tmp_path / "policy").controller(seed=1),
    )
    actions = np.array([play(first) for _ in range(60)])
    assert commits_to_a_way(actions)
    assert play(again) == actions[0].tolist()


def test_an_exported_flow_takes_its_noise_and_gives_the_actions_to_play(two_ways, tmp_path):
    exported = exported_actions(two_ways, np.zeros((60, 2, 1)), tmp_path)
    controller = two_ways.controller()
    assert exported[0] == pytest.approx(
        np.array([controller.act([0.0]) for _ in range(4)]), abs=1e-3
    )
    assert commits_to_a_way(exported[..., 0])


@pytest.mark.parametrize(
    "method", [tacit.PPO(), tacit.GAIL(), tacit.BC()], ids=["ppo", "gail", "bc"]
)
def test_a_method_that_needs_a_density_names_the_way_round(method, two_ways):
    data = in_episodes(np.zeros((4, 1)), np.zeros((4, 1)), 4) if method.inputs.data else None
    with pytest.raises(SettingError, match=r"needs the density.*dagger --expert"):
        tacit.train(method, Ramp(time_limit=4), data, init=two_ways)


def test_what_has_no_memory_refuses_a_queue(two_ways):
    with pytest.raises(SettingError, match=r"controller\(\)"):
        two_ways.predict([0.0])
    log = in_episodes(np.zeros((8, 1)), np.zeros((8, 1)), 4, rewards=np.zeros(8))
    with pytest.raises(SettingError, match="--execute 1"):
        tacit.estimate(two_ways, log)


def test_a_chunk_repeats_its_episodes_last_action():
    data = tacit.Episodes.from_arrays(np.arange(5.0), np.arange(5), truncations=[0, 0, 1, 0, 1])
    steps = Sampler.of(data, history=2, chunk=3).padded()[np.arange(5)]
    assert steps.action.tolist() == [[0, 1, 2], [1, 2, 2], [2, 2, 2], [3, 4, 4], [4, 4, 4]]
    assert steps.observation[0].tolist() == [0, 0, 1, 3, 3]


def test_a_stride_spreads_windows_and_chunks_within_their_episode():
    data = tacit.Episodes.from_arrays(np.arange(6.0), np.arange(6), truncations=[0, 0, 0, 1, 0, 1])
    steps = Sampler.of(data, history=2, chunk=2).strided(2).padded()[np.arange(6)]
    assert steps.action.tolist() == [[0, 2], [1, 3], [2, 3], [3, 3], [4, 5], [5, 5]]
    assert steps.observation[0].tolist() == [0, 0, 0, 1, 4, 4]


@pytest.mark.parametrize(
    ("lengths", "pace"),
    [([5, 6, 7], 2), ([3, 4, 7], 1), ([6, 6, 6], 1), ([9, 10, 11], 1)],
    ids=["slow", "in time", "ended by a clock", "too slow to help"],
)
def test_demonstrations_that_outlast_the_time_limit_are_sped_up_with_a_note(lengths, pace):
    times = np.concatenate([np.arange(length) for length in lengths])[:, None] * 1.0
    ends = np.isin(np.arange(1, len(times) + 1), np.cumsum(lengths))
    data, env = tacit.Episodes.from_arrays(times, times, truncations=ends), Ramp(time_limit=4)
    problem = Problem(*data.spaces(), factory.resolve(env), data)
    method, problem = tacit.FlowBC().prepare(problem)
    assert method.sampler(problem, None).stride == pace
    assert any("--pace 1" in note for note in method.notes(problem)) == (pace > 1)


def test_bc_plays_chunks_of_choices_without_looking():
    times = np.tile(np.arange(4.0), 10)
    data = in_episodes(times[:, None], times.astype(int) % 3, 4, action_space=Discrete(3))
    run = tacit.train(
        tacit.BC(chunk=3, execute=2, hidden=(16,), learning_rate=0.02), data=data, steps=400
    )
    controller = run.policy.controller()
    assert [controller.act([time]) for time in (0.0, 0.0, 2.0, 2.0)] == [0, 1, 2, 0]
    with pytest.raises(SettingError, match="action mask"):
        controller.act([0.0], action_mask=[1, 1, 0])


def test_a_chunk_is_held_to_the_episodes_and_to_what_is_executed():
    data = in_episodes(np.zeros((8, 1)), np.zeros((8, 1)), 4)
    problem = Problem(*data.spaces(), data=data)
    assert tacit.FlowBC().prepare(problem)[0].chunk == 4
    with pytest.warns(tacit.TacitWarning, match="longer than every episode"):
        tacit.FlowBC(chunk=5).prepare(problem)
    with pytest.raises(SettingError, match="execute can't be 3"):
        tacit.BC(chunk=2, execute=3).prepare(problem)


@pytest.mark.slow
def test_a_target_is_learnt_as_an_offset_and_holds_where_nobody_went():
    places = np.random.default_rng(0).uniform(0, 100, (400, 1))
    data = in_episodes(places, places + 3, 20, action_space=Box(-500, 500, (1,)))
    policy = tacit.train(SMALL.replace(history=1, chunk=1), data=data, steps=100).policy
    assert policy.predict([[50.0], [140.0]]).ravel() == pytest.approx([53, 143], abs=1)


@pytest.mark.parametrize(("columns", "expected"), [(2, (2, 0.01, 0)), (30, (1, 0.2, 1))])
def test_sparse_demonstrations_get_noise_no_history_and_a_note(columns, expected):
    data = in_episodes(np.random.default_rng(0).normal(size=(400, columns)), np.zeros((400, 1)), 20)
    method, problem = tacit.FlowBC().prepare(Problem(*data.spaces(), data=data))
    assert (method.history, method.input_noise, len(method.notes(problem))) == expected


def test_only_a_column_that_wraps_round_is_an_angle():
    rng, turning = np.random.default_rng(0), np.arange(500) / 10
    crossing = np.arange(500) % 250 / 40  # It leaps by a turn only where an episode starts.
    rows = np.c_[crossing, turning % (2 * np.pi), rng.uniform(0, 2 * np.pi, 500), np.sin(turning)]
    encoder = Encoder.create(Box(-np.inf, np.inf, (4,))).with_angles(rows, np.array([0, 250]))
    assert (encoder.angles, encoder.size) == ((1,), 5)
    assert encoder(np.float32([[7, np.pi / 2, 8, 9]]))[0] == pytest.approx(
        [7, 8, 9, 1, 0], abs=1e-6
    )


@pytest.mark.slow
def test_dagger_learns_a_flow():
    quiz, method = Quiz(answers="box"), tacit.DAgger(flow=True, round_steps=50, updates=500)
    run = tacit.train(method, quiz, expert=quiz.expert(), steps=150, **QUIET)
    assert (run.policy.settings["flow"], run.score.mean > 4.5) == (True, True)


@pytest.mark.parametrize("human", [True, False])
def test_bc_says_when_its_data_looks_like_a_persons(human):
    phases = np.repeat(np.random.default_rng(0).uniform(0, 6, (2, 20)), 40, axis=1)
    place, whim = np.sin(phases + np.arange(800) / 20)
    data = in_episodes(place[:, None], (place + human * whim / 3)[:, None], 40)
    with warnings.catch_warnings(record=True, action="always") as said:
        run = tacit.train(tacit.BC(hidden=(16,), check_every=50), data=data, steps=1000)
    assert ("advice" in run.result, any("flow-bc" in str(w.message) for w in said)) == (
        human,
        human,
    )


@pytest.mark.parametrize(("preset", "width", "notes"), [("auto", 128, 1), ("small", 64, 0)])
def test_three_valves_get_a_preset_that_is_named_and_can_be_changed(preset, width, notes):
    problem = Problem(Box(0, 1, (2,)), Box(0, 1, (3,)))
    method, problem = tacit.BC(preset=preset).prepare(problem)
    assert (method.hidden[0], len(method.notes(problem))) == (width, notes)


class TestCameras:
    def test_shrinking_takes_the_means_of_tiles_once(self):
        space = Box(0, 255, (1, 32, 33), np.uint8)
        frames = np.tile(np.uint8([[0, 10], [20, 50]]), (1, 1, 16, 17))[..., :33]
        small = images.shrunk(space, frames, 20)
        assert (small.shape, np.unique(small).tolist()) == ((1, 1, 16, 16), [20])
        assert images.shrunk(space, small, 20) is small

    def test_a_shift_moves_each_image_by_itself_and_within_its_share(self):
        dots = np.zeros((200, 20, 20, 1), np.float32)
        dots[:, 10, 10] = 1
        moved = images.shifted(dots.reshape(200, -1), (20, 20, 1), jax.random.key(0), 0.1)
        down, across = np.divmod(np.argmax(moved, axis=1), 20)
        assert set(down.tolist()) == set(across.tolist()) == {8, 9, 10, 11, 12}

    @pytest.mark.parametrize("white", [1, 255])
    def test_floats_are_read_as_the_same_bytes_would_be(self, white):
        frames = np.random.default_rng(0).integers(256, size=(2, 16, 16, 1), dtype=np.uint8)
        floats, plain = (
            Box(0, white, (16, 16, 1)),
            Encoder.create(Box(0, 255, (16, 16, 1), np.uint8)),
        )
        assert Encoder.create(floats)(frames / 255 * white) == pytest.approx(
            plain(frames), abs=1e-6
        )
        assert not Encoder.create(images.without_floats(floats)).images

    def test_a_small_table_of_floats_is_no_image(self):
        assert not Encoder.create(Box(0, 1, (20, 20))).images

    def test_a_policy_is_refused_where_images_have_another_scale(self):
        floats, action = Box(0, 1, (16, 16, 3)), Box(-1, 1, (1,))
        policy = tacit.Policy.create(floats, action, (), np.random.default_rng(0))
        with pytest.raises(tacit.TacitError, match="up to 1, but those of there up to 255"):
            policy.fitted_to(Box(0, 255, (16, 16, 3), np.uint8), action, "there")

    @pytest.mark.slow
    @pytest.mark.parametrize(
        "method", [SMALL.replace(chunk=1, history=1), tacit.BC(batch=32)], ids=["flow-bc", "bc"]
    )
    def test_two_cameras_and_a_vector_each_give_their_part(self, method, tmp_path):
        rng, rows = np.random.default_rng(0), np.arange(600)
        truth = rng.integers(3, 13, (600, 3))
        top, side = np.zeros((600, 16, 16, 1), np.float32), np.zeros((600, 3, 80, 80), np.uint8)
        top[rows, truth[:, 0], rng.integers(3, 13, 600)] = 1
        for row, (y, x) in enumerate(zip(rng.integers(20, 60, 600), 5 * truth[:, 1], strict=True)):
            side[row, 1, y : y + 6, x : x + 6] = 200
        obs = {"top": top, "side": side, "joint": truth[:, 2:] * 1.0}
        data = in_episodes(obs, truth.sum(axis=1, keepdims=True) + 0.5, 20)[:25]
        policy = tacit.train(method.replace(shift=0), data=data, steps=1000).policy
        unseen = {key: part[500:] for key, part in obs.items()}
        assert abs(policy.predict(unseen).ravel() - truth[500:].sum(axis=1) - 0.5).mean() < 1
        assert exported_actions(policy, unseen, tmp_path) == pytest.approx(
            policy.predict(unseen), abs=0.05
        )


@pytest.mark.filterwarnings("ignore")
def test_the_studys_keypoints_are_those_of_the_environment():
    pytest.importorskip("gym_pusht")
    (state, _), (expected, _) = (
        gymnasium.make("gym_pusht/PushT-v0", obs_type=kind).reset(seed=0)
        for kind in ("state", "environment_state_agent_pos")
    )
    for key, part in people.keypoints(state[None]).items():
        assert part[0] == pytest.approx(expected[key])
