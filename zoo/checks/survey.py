"""Tries a new model out, so that every rule starts from the same knowledge and the same weights."""

import traceback
from contextlib import suppress
from functools import partial

from .parameters import parameters_of
from .rules.rule import difference, is_identical
from .subjects import NOT_ACTING, NOT_TRAINED, Features, Subject, has_logits


def survey(subject: Subject) -> None:
    """Run the model once to learn what kind it is. Any error is left for a rule to report."""
    weights = parameters_of(subject)
    at_build = weights.registered()
    with weights.kept(), suppress(Exception):
        steps = subject.short_sample()
        for call in (subject.warm_up, partial(subject.act, steps), partial(subject.train, steps)):
            try:
                call()
            except Exception as error:
                _learn_from(subject, error)
        first = subject.sample(time=1)
        inferred = subject.step_through(first)
        subject.is_policy = subject.is_policy and not isinstance(inferred, Features)
        if not has_logits(inferred):
            subject.explores_for_logits = has_logits(subject.step_through(first, explore=True))
    old = set(map(id, at_build.values()))
    subject.late_weights = tuple(k for k, x in weights.registered().items() if id(x) not in old)
    weights.wake_zeros()
    with weights.kept(), suppress(Exception):
        one, again, other = (subject.act(subject.short_sample(), seed=x) for x in (0, 0, 1))
        subject.is_repeatable = not difference(one, again)
        subject.is_noisy = not is_identical(one, other)


def _learn_from(subject: Subject, error: Exception) -> None:
    critic = subject.compute_values.__code__
    if any(frame.f_code is critic for frame, _ in traceback.walk_tb(error.__traceback__)):
        subject.critic_error = error
    elif subject.excuse(error) == NOT_TRAINED:
        subject.is_trained = False
    elif subject.excuse(error) == NOT_ACTING:
        subject.is_policy = False
