"""What no recorded stream shows: the distributions of unseeded draws, and odd parameters."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import keenflow as tf

COUNT = 20_000
LOGITS = np.log([0.1, 0.2, 0.7])
truncated = tf.random.stateless_parameterized_truncated_normal


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda: tf.random.gamma([COUNT], 0.4), stats.gamma(0.4)),
        (lambda: tf.random.gamma([COUNT], 5.0, 2.0), stats.gamma(5, scale=0.5)),
        (lambda: tf.random.shuffle(tf.range(5 * COUNT))[:COUNT], stats.randint(0, 5 * COUNT)),
        (lambda: truncated([COUNT], [1, 2], 1.0, 2.0, 0.0, 4.0), stats.truncnorm(-0.5, 1.5, 1, 2)),
        (lambda: truncated([COUNT], [1, 2], 0.0, 1.0, 12.0, np.inf), stats.truncnorm(12, np.inf)),
        (lambda: tf.random.poisson([COUNT], 3.0), stats.poisson(3)),
        (lambda: tf.random.poisson([COUNT], 4e6), stats.poisson(4e6)),
        (lambda: tf.random.stateless_binomial([COUNT], [1, 2], 1e6, 0.25), stats.binom(1e6, 0.25)),
        (
            lambda: tf.random.categorical([LOGITS] * COUNT, 1),
            stats.rv_discrete(values=([0, 1, 2], np.exp(LOGITS))),
        ),
    ],
)
def test_draws_follow_their_law(draw, law):
    values, counts = np.unique(draw().numpy(), return_counts=True)
    # By the Dvoretzky-Kiefer-Wolfowitz inequality, a right sampler fails once in 10**10 runs.
    assert np.abs(counts.cumsum() / COUNT - law.cdf(values)).max() < 0.025


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("all", {}),
        ("uniform", {"range_max": 3}),
        ("log_uniform", {"range_max": 3}),
        ("fixed_unigram", {"range_max": 3, "unigrams": [1, 2, 3]}),
    ],
)
def test_a_candidate_sampler_needs_no_seed(name, options):
    sampler = getattr(tf.random, f"{name}_candidate_sampler")
    sampled, true_counts, sampled_counts = sampler([[0], [2]], 1, 3, True, **options)
    assert sorted(sampled.numpy()) == [0, 1, 2]
    assert (true_counts.shape, sampled_counts.shape) == ([2, 1], [3])


def test_parameters_outside_a_law_give_an_answer_and_no_endless_loop():
    nan, inf = np.nan, np.inf
    np.testing.assert_array_equal(tf.random.gamma([], [nan, -1.0]), [nan, nan])
    np.testing.assert_array_equal(tf.random.poisson([], [nan, inf, -1.0]), [nan, inf, 0])
    assert tf.random.poisson([], 1e12, tf.int32) == 2**31 - 1
    drawn = tf.random.stateless_binomial([3], [1, 2], [nan, 5, inf], [0.5, nan, 0.5], tf.float32)
    np.testing.assert_array_equal(drawn, [nan, nan, inf])


def test_a_truncated_normal_moves_with_its_mean_as_its_expectation_does():
    mean = tf.Variable(0.0)
    with tf.GradientTape() as tape:
        average = tf.reduce_mean(truncated([COUNT], [1, 2], mean, 1.0, 0.0, np.inf))
    # The slope of the expectation is the variance, here that of the half-normal law.
    assert float(tape.gradient(average, mean)) == pytest.approx(1 - 2 / np.pi, abs=0.01)
    with pytest.raises(tf.errors.InvalidArgumentError, match="less than its maxval"):
        truncated([1], [1, 2], 0.0, 1.0, 2.0, 1.0)


def test_threads_that_share_a_generator_never_get_the_same_numbers():
    generator = tf.random.Generator.from_seed(1)
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: int(generator.uniform_full_int([])), range(400)))
    assert len(set(drawn)) == 400
    assert generator.state.numpy().tolist() == [1 + 400 * 256, 0, 0]
