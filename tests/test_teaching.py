"""Quizzes and exercises."""

import pytest

import compatkit as ck


@pytest.mark.parametrize(
    ("code", "answers"),
    [
        ("torch.ones(1)", ["Same result"]),
        ("torch.ones(1).repeat(-1)", ["Both raise"]),
        ("torch.ones(2, 2).repeat(2)", ["Only torch raises"]),
        ("torch.ones(1).narrow_copy(0, 0, 1)", ["Only paddle raises"]),
        ("undefined", []),
    ],
)
def test_a_quiz_finds_its_answer_by_running(code, answers):
    quiz = ck.quiz(code)
    assert not quiz.feedback.value
    assert [choice for choice in quiz.buttons if quiz.answer(choice)] == answers


def test_an_exercise_shows_the_first_input_that_fails():
    exercise = ck.exercise("torch.arange(n).split(2)", n=[4, 6, 8])
    assert exercise.check("paddle.arange(n).split(2)").failure.labels == {"n": 6}
    assert exercise.check("paddle.compat.split(paddle.arange(n), 2)").passed
    assert not any(exercise.check(code).passed for code in ("", "oops", "x = ("))
