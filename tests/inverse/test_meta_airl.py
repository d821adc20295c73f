import jax
import numpy as np
import pytest

import tacit
from tacit import MetaAIRL, TabularTask
from tacit.data.sampler import Sampler
from tacit.inverse.meta_airl import Tasks, reptile
from tacit.nn.torsos import MLP
from tests.probes import bits

TASK = TabularTask.from_map("L.A.R", horizon=6)
SIZES = {"envs": 8, "horizon": 12, "minibatch": 48, "hidden": (16,), "learning_rate": 0.01}
METHOD = MetaAIRL(rounds=4, outer_rate=0.5).replace(
    airl={"learner": SIZES, "hidden": (16,), "batch": 32, "replay": 96, "learning_rate": 0.01}
)
WEST, EAST = 3, 2


def shown(goal):
    return tacit.collect(tacit.plan(TASK, reward=np.arange(5.0) == goal).policy, TASK, 4)


def train(rounds, data=None, method=METHOD, **options):
    return tacit.train(method, TASK, data, steps=96 * rounds, evaluations=0, **options)


def test_an_outer_step_moves_a_share_of_the_way():
    theta, adapted = (MLP((np.full((1, 1), x),), (np.full(1, -x),), "relu") for x in (1.0, 101.0))
    assert jax.tree.leaves(reptile(theta, adapted, 0.01)) == [2, -2]


def test_each_task_draws_from_its_own_demonstrations():
    steps = Sampler.of(tacit.Episodes.from_arrays(np.zeros((6, 1)), np.arange(10, 16)))
    tasks = [Tasks(steps, np.array([1, 3, 2]), task) for task in range(3)]
    drawn = [set(task[task.draw(jax.random.key(0), 50)].action.tolist()) for task in tasks]
    assert drawn == [{10}, {11, 12, 13}, {14, 15}]


@pytest.mark.slow
def test_related_tasks_take_turns_and_the_new_one_comes_last():
    run = train(120, shown(4), related=[shown(0), shown(1)])
    tasks = np.array([row["task"] for row in run.metrics])
    turns = tasks[:60].reshape(15, 4)
    assert (turns == turns[:, :1]).all()
    assert set(turns.ravel()) == {0, 1}
    assert set(tasks[61:]) == {2}
    assert run.policy.predict([2, 3]).tolist() == [EAST, EAST]
    assert run.reward.predict(np.arange(5)).argmax() == 4


@pytest.mark.slow
def test_theta_changes_only_in_outer_steps_and_starts_the_next_run(tmp_path):
    related = [shown(0), shown(0)]
    first, third, fourth = (train(rounds, related=related).reward.network for rounds in (1, 3, 4))
    assert bits(first) == bits(third) != bits(fourth)

    meta = train(40, related=related, out=tmp_path)
    assert meta.reward.predict(np.arange(5)).argmax() == 0
    tuned = train(1, shown(4), related=[tmp_path])
    assert bits(tuned.state.theta) == bits(meta.reward.network) != bits(tuned.reward.network)
    assert tuned.reward.predict(np.arange(5)).argmax() == 0

    with pytest.raises(tacit.TacitError, match="can't combine 2"):
        train(1, shown(4), related=[tmp_path, meta.reward])
    with pytest.raises(tacit.TacitError, match="Add --data"):
        train(1, related=[tmp_path])


@pytest.mark.slow
@pytest.mark.parametrize(("shared", "rounds"), [(True, 24), (False, 11)])
def test_the_new_task_inherits_the_policy_only_if_it_is_shared(shared, rounds):
    run = train(24, shown(4), METHOD.replace(shared_policy=shared), related=[shown(0), shown(1)])
    assert run.state.active.learner.rounds == rounds
