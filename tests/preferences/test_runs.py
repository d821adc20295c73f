import contextlib

import numpy as np
import pytest

import tacit
from tacit.core import journal
from tacit.preferences import table
from tacit.preferences.interview import Interview
from tacit.preferences.questions import Questions
from tacit.runs.spec import RunSpec
from tests.probes import Quiz, TwoScores, bits

SMALL = tacit.Preferences(queries=20).replace(
    model={"hidden": (16,)},
    learner=tacit.PPO(envs=4, horizon=16, minibatch=32, hidden=(16,), learning_rate=0.01),
)


def train(teacher, method=SMALL, env=None, steps=2560, **options):
    return tacit.train(
        method, env or Quiz(), teacher=teacher, steps=steps, evaluations=0, **options
    )


def from_log(data, method=SMALL, **options):
    return tacit.train(method, data=data, steps=200, **options)


def likes_ones(first, second):
    """It has a taste of its own, which no reward pays for."""
    return (1 + np.sign((first.actions == 1).sum() - (second.actions == 1).sum())) / 2


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    return tacit.collect(lambda _: rng.integers(-1, 2), Quiz(), 60).replace(rewards=None)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    return train(likes_ones, SMALL.replace(queries=60), out=tmp_path_factory.mktemp("taught"))


def share_of_ones(policy):
    return (tacit.collect(policy, Quiz(), 20).actions == 1).mean()


def test_it_learns_the_teachers_taste_and_not_the_environments(taught):
    assert share_of_ones(taught.policy) == 1
    assert (taught.result["teacher"], taught.result["answers"]) == ("function", 60)
    assert taught.result["accuracy_interval"][0] > 0.5
    assert "doubt" not in taught.result


def test_the_reward_is_an_ordinary_file(taught, log):
    rewards = tacit.load_reward(taught.folder).predict(log.observations, log.actions)
    assert rewards[log.actions == 1].min() > rewards[log.actions != 1].max()


@pytest.mark.parametrize("name", [".", "answers.csv"])
def test_the_answers_train_another_run(taught, name):
    again = train(None, answers=taught.folder / name, seed=1)
    assert (share_of_ones(again.policy), again.result["answers"]) == (1, 60)


def test_the_environments_reward_has_no_say():
    class Perverse(Quiz):
        def step(self, state, action, key):
            state, reward, terminated = super().step(state, action, key)
            return state, -1.0 * reward, terminated

    plain, perverse = (train(likes_ones, env=env, steps=256) for env in (Quiz(), Perverse()))
    assert bits(plain.policy) == bits(perverse.policy)


def test_a_teacher_who_answers_at_random_gets_a_plain_word():
    with pytest.warns(tacit.TacitWarning, match="no better than a coin"):
        run = train("reward", SMALL.replace(mistakes=0.5), steps=256)
    assert run.result["teacher"] == "synthetic"


def test_so_does_one_who_skips_them_all():
    with pytest.warns(tacit.TacitWarning, match="No answer preferred either"):
        assert train(lambda *_: None, steps=256).result["skips"] == 20


@pytest.mark.filterwarnings("ignore::tacit.TacitWarning")
def test_a_resumed_run_asks_nothing_again_and_ends_with_the_same_bits(tmp_path):
    asked, fails_at = [], [13]

    def judge(first, second):
        if len(asked) in fails_at:
            raise KeyboardInterrupt
        asked.append(first.fingerprint())
        return likes_ones(first, second)

    with pytest.raises(KeyboardInterrupt):
        train(judge, out=tmp_path)
    with (tmp_path / "answers.jsonl").open("a") as file:
        file.write('{"question": 13, "ans')
    fails_at.clear()
    resumed = train(judge, out=tmp_path, resume=True)
    assert len(asked) == len(journal.read(tmp_path / "answers.jsonl")) == 20
    assert bits(resumed.state) == bits(train(judge).state)
    assert asked[:20] == asked[20:]


def test_an_answer_counts_once_and_can_be_taken_back(tmp_path, log):
    questions = Questions(tmp_path)
    for number in range(2):
        questions.pose(log[number : number + 2])
    counted = [questions.answer(1, "tie"), questions.answer(0, "tie"), questions.answer(0, "skip")]
    assert counted == [False, True, False]
    assert [questions.undo(0), questions.undo(0), questions.undo(-1)] == [True, False, False]
    assert [questions.answer(n, "second") for n in range(3)] == [True, True, False]
    assert Questions(tmp_path).answers == ["second", "second"]


def test_from_a_log_it_needs_no_simulator_and_its_reward_serves_other_learners(log, tmp_path):
    method = SMALL.replace(queries=60, log_learner="top-share")
    run = from_log(log, method, teacher=likes_ones, out=tmp_path)
    assert (tmp_path / "report.html").exists()
    assert run.result["held_out_accuracy"] > 0.8
    iql = tacit.train(tacit.IQL(gamma=0.3, hidden=(16,)), data=log, reward=tmp_path, steps=1000)
    assert share_of_ones(iql.policy) == 1
    again = from_log(log, method, teacher=likes_ones, out=tmp_path, resume=True)
    assert bits(again.policy) == bits(run.policy)


def test_a_reward_and_its_answers_know_a_tables_columns_by_name(tmp_path):
    rng = np.random.default_rng(0)
    rows = {"episode": np.repeat(range(30), 4), "action": rng.integers(2, size=120)}
    rows |= {"dose": rng.normal(size=120), "age": 50 + rng.normal(size=120)}
    log, swapped = (tacit.load(rows, obs=order) for order in (["dose", "age"], ["age", "dose"]))

    def judge(first, second):
        return first.observations[:, 0].sum() > second.observations[:, 0].sum()

    from_log(log, SMALL.replace(queries=60, log_learner="top-share"), teacher=judge, out=tmp_path)
    relabelled = RunSpec.prepare(tacit.IQL(), data=swapped, reward=tmp_path).problem.data
    assert np.corrcoef(relabelled.rewards, rows["dose"])[0, 1] > 0.7  # Swapped, it is 0.
    given = RunSpec.prepare(SMALL, data=swapped, answers=tmp_path).problem.inputs["answers"]
    assert given[0].clips.observations[:, 0].min() > 40


def test_a_person_is_asked_no_pair_twice_after_a_stop_while_they_are_posed(tmp_path):
    rows = np.arange(5000, dtype="f4")
    log = tacit.Episodes.from_lengths(rows, rows, lengths=[100] * 50, terminated=False)
    spec = RunSpec.prepare(tacit.Preferences(queries=100), data=log, teacher="web")
    model = spec.algorithm.model.create(spec.problem, np.random.default_rng(0))

    def posed():
        with contextlib.closing(Interview(spec.algorithm, spec.problem, 0, tmp_path)) as interview:
            while len(interview.questions.pairs) < 15:
                assert interview.hold(0, model, lambda: (log, None)) is None
            return [pair.fingerprint() for pair in interview.questions.pairs]

    first = posed()
    for number in range(11, 15):
        (tmp_path / "questions" / f"{number:05d}").unlink()
    assert posed() == first
    assert len(set(first)) == 15


def test_a_table_names_stretches_of_the_log(tmp_path):
    rows = np.arange(12, dtype="f4")
    data = tacit.Episodes.from_lengths(rows, rows, lengths=[6, 4, 2], terminated=[0, 0, 1])
    (path := tmp_path / "answers.csv").write_text(
        "First Episode;first_start;second_episode;length;Answer\n"
        "0;1;1;3;Left\n0;4;1;3;0,5\n0;0;2;3;0\n1;0;0;9;\n"
    )
    found = [([c.actions.tolist() for c in pair], said) for pair, said in table.read(path, data)]
    assert found == [
        ([[1, 2, 3], [6, 7, 8]], "first"),
        ([[4, 5], [6, 7]], "tie"),
        ([[0, 1, 2], [10, 11]], "second"),
        ([[6, 7, 8, 9], [0, 1, 2, 3]], "skip"),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"second_episode": [60]}, "second_episode 60, where a whole number from 0 to 59"),
        ({"first_start": [5]}, "first_start 5, where a whole number from 0 to 4"),
        ({"length": [0]}, "length 0"),
        ({"answer": ["maybe"]}, "the answer 'maybe'"),
        ({"answer": None}, "no 'answer'"),
    ],
)
def test_a_fault_in_a_table_is_named(log, changes, message):
    columns = {"first_episode": [0], "second_episode": [1], "answer": [1]} | changes
    with pytest.raises(tacit.TacitError, match=message):
        from_log(log, answers={name: cells for name, cells in columns.items() if cells})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda log: train(None), "needs --teacher"),
        (lambda log: train("human"), "web, reward, or a function"),
        (lambda log: train("web"), "Name one with out="),
        (lambda log: train(lambda *_: 2), "returned 2"),
        (lambda log: train(likes_ones, SMALL.replace(mistakes=0.1)), "Only --teacher reward"),
        (lambda log: train("reward", env=TwoScores(Quiz())), "several rewards"),
        (lambda log: from_log(None, teacher="reward"), "needs clips"),
        (lambda log: from_log(log, teacher="reward"), "one reward for each step"),
    ],
)
def test_a_mistake_is_named(log, call, message):
    with pytest.raises(tacit.TacitError, match=message):
        call(log)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tacit.TacitWarning")
def test_it_starts_from_a_clone_of_demonstrations():
    shown = tacit.collect(Quiz().expert(), Quiz(), 20)
    assert train("reward", data=shown, steps=128).score.mean == 5


@pytest.mark.slow
@pytest.mark.parametrize("sign", [1, -1])
def test_the_teacher_decides_whether_the_pole_stays_up(sign):
    def judge(first, second):
        return (1 + np.sign(sign * (first.steps - second.steps))) / 2

    run = tacit.train(tacit.Preferences(queries=50), "CartPole-v1", teacher=judge, evaluations=0)
    assert run.score.mean > 100 if sign > 0 else run.score.mean < 12
