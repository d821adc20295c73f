"""A policy's history goes wherever the policy does. The conformance test has learners use it."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

import tacit
from tacit.core import spaces, trees
from tacit.data.sampler import Sampler
from tacit.nn import MLP
from tacit.nn.encoder import Encoder
from tests.probes import Echo, exported_actions, on_host

LEFT, RIGHT = [-1.0, 0.5], [1.0, 0.5]


@functools.cache
def clone():
    data = tacit.collect(Echo().expert(), Echo(), 40)
    return tacit.train(tacit.BC(history=2, hidden=(16,)), data=data, steps=400).policy


def test_windows_stay_within_their_episode():
    obs = np.arange(1.0, 8)[:, None]  # Episodes 1 2 3 (4) and 5 6 (7).
    data = tacit.Episodes.from_arrays(obs, np.zeros(5, int), truncations=[0, 0, 1, 0, 1])
    steps = Sampler.of(data, 3, need_next=True).all()
    assert np.hstack(steps.observation).tolist() == [
        [1, 1, 1],
        [1, 1, 2],
        [1, 2, 3],
        [5, 5, 5],
        [5, 5, 6],
    ]
    assert np.hstack(steps.next_observation)[[2, 3]].tolist() == [[2, 3, 4], [5, 5, 6]]


def test_the_encoder_gives_the_latest_numbers_their_differences_and_every_choice():
    space = Dict(x=Box(-9, 9, (1,)), k=Discrete(2), action_mask=MultiBinary(2))
    frames = [{"x": np.float32([[x]]), "k": np.array([k])} for x, k in [(1, 0), (4, 1), (6, 1)]]
    found = Encoder.create(spaces.History(space, 3))(tuple(frames))
    assert found.tolist() == [[6, 3, 2, 1, 0, 0, 1, 0, 1]]


def test_frames_of_an_image_become_its_channels():
    encoder = Encoder.create(spaces.History(Box(0, 255, (16, 16, 1), np.uint8), 2))
    frames = tuple(np.full((1, 16, 16, 1), value, np.uint8) for value in (0, 255))
    assert encoder.images == [(16, 16, 2)]
    assert (encoder(frames).reshape(-1, 2) == [-1, 1]).all()


def test_a_controller_remembers_until_it_is_reset(tmp_path):
    clone().save(tmp_path / "policy")
    controller, reused = tacit.load_policy(tmp_path / "policy").controller(), np.zeros(2, "f4")
    actions = []
    for obs in (LEFT, RIGHT, RIGHT, LEFT):
        reused[:] = obs
        actions.append(controller.act(reused))
    controller.reset()
    assert [*actions, controller.act(RIGHT)] == [1, 1, -1, -1, -1]
    with pytest.raises(tacit.TacitError, match=r"policy\.controller\(\)"):
        clone().predict(LEFT)


@pytest.mark.parametrize("env", [Echo(), on_host(Echo())], ids=["compiled", "host"])
def test_it_is_scored_and_recorded_with_its_history(env):
    assert tacit.evaluate(clone(), env, 20).mean == 5
    assert tacit.evaluate(clone().controller(), env, 5).mean == 5
    assert tacit.collect(clone(), env, 3).observations.shape == (15, 2)


@pytest.mark.slow
def test_a_starting_policy_brings_its_history():
    run = tacit.train(tacit.PPO(), Echo(), init=clone(), steps=1, evaluations=0)
    assert (run.config["settings"]["history"], run.score.mean) == (2, 5)
    with pytest.raises(tacit.TacitError, match="history of 2, which can't become 3"):
        tacit.train(tacit.PPO(history=3), Echo(), init=clone())


def test_it_is_a_live_expert_for_a_learner_with_history():
    dagger = tacit.DAgger(history=2, round_steps=100, updates=200, hidden=(16,))
    assert tacit.train(dagger, Echo(), expert=clone(), steps=200, evaluations=0).score.mean == 5


def test_recorded_steps_of_both_seats_are_refused():
    with pytest.raises(tacit.TacitError, match="both seats would mix"):
        tacit.train(tacit.DAgger(history=2), "tacit/Blocks-v0", expert=lambda obs: 0)


@pytest.mark.slow
def test_a_learnt_reward_brings_its_history():
    """It pays the first number of the window's older frame: the latest less their difference."""
    network = MLP((np.float32([[1], [0], [-1], [0]]),), (np.zeros(1, "f4"),), "tanh")
    encoder = Encoder.create(spaces.History(Echo().observation_space, 2))
    reward = tacit.Reward(encoder, None, network, np.float32(0))
    env = tacit.LearntReward(on_host(Echo())(), reward)
    cues, rewards = [env.reset(seed=1)[0][0]], []
    for _ in range(5):
        obs, earned, *_ = env.step(0)
        cues, rewards = [*cues, obs[0]], [*rewards, earned]
    assert rewards == [cues[0], *cues[:4]] != cues[:5]
    run = tacit.train(tacit.PPO(), Echo(), reward=reward, steps=1, evaluations=0)
    assert run.policy.history == 2
    with pytest.raises(tacit.TacitError, match="reads 2 observations"):
        tacit.train(tacit.PPO(history=1), Echo(), reward=reward)


def test_onnx_and_stable_baselines_get_the_window(tmp_path):
    windows = np.float32([[LEFT, RIGHT], [RIGHT, LEFT]])
    assert exported_actions(clone(), windows, tmp_path).tolist() == [1, -1]
    model = tacit.AsSB3(clone())
    _, state = model.predict(windows[:, 0], deterministic=True)
    actions, _ = model.predict(windows[:, 1], state, np.array([False, True]), deterministic=True)
    assert actions.tolist() == [1, 1]


@pytest.mark.slow
def test_an_estimate_replays_the_log_through_its_memory():
    space = gymnasium.spaces.Discrete(3, start=-1, seed=0)
    log, method = tacit.collect(lambda _: space.sample(), Echo(), 300), tacit.FQE(gamma=0.5)
    assert tacit.estimate(clone(), log, method).mean == pytest.approx(2, abs=0.1)


@pytest.mark.slow
def test_self_play_and_its_partners_see_only_their_own_seat():
    """A member scores the same in both seats of self-play as beside a copy of itself."""
    game, learner = "tacit/Blocks-v0", tacit.PPO(envs=32, horizon=16)
    pool = tacit.train(
        tacit.SelfPlay(size=1, history=2, learner=learner), game, steps=40_000
    ).policy
    controller = pool.controller()
    for episode in tacit.collect(pool, game, 4):
        for seat in (0, 1):
            controller.reset()
            for row in range(seat, episode.steps, 2):
                obs = trees.take(episode.observations, row)
                assert controller.act(obs) == episode.actions[row]
    together = tacit.evaluate(pool, game, 2000, partners=pool, deterministic=False).mean
    assert together == pytest.approx(
        tacit.evaluate(pool, game, 2000, deterministic=False).mean, abs=0.7
    )
