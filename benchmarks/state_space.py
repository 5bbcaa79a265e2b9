"""The Kalman smoother against statsmodels."""

import itertools
from functools import partial

import numpy as np
from harness import once, print_header, print_row, print_summary, ratio_text, seconds, seconds_text
from threadpoolctl import threadpool_limits

import sepset

SIZES = [(1, 1, 100_000), (4, 2, 100_000), (10, 5, 20_000), (5, 50, 10_000), (30, 10, 5000), (100, 20, 1000)]


def random_model(count, width, generator):
    return sepset.KalmanFilter.from_parameters(
        transition=0.9 * np.linalg.qr(generator.standard_normal((count, count)))[0],
        transition_covariance=1,
        observation=generator.standard_normal((width, count)),
        observation_covariance=1,
        initial_covariance=1,
    )


def statsmodels_smoothed(model, sequences, **options):
    found = [_smoothed(model, rows, options) for rows in sequences]
    return found[0] if len(found) == 1 else [np.concatenate(parts) for parts in zip(*found, strict=True)]


def _smoothed(model, rows, options):
    from statsmodels.tsa.statespace import kalman_smoother

    width, count = model.observation_.shape
    peer = kalman_smoother.KalmanSmoother(width, count, count, **options)
    peer.smoother_output = kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV
    peer["design"], peer["obs_cov"], peer["selection"] = (
        model.observation_,
        model.observation_covariance_,
        np.eye(count),
    )
    peer["transition"], peer["state_cov"] = model.transition_, model.transition_covariance_
    peer.initialize_known(model.initial_mean_.copy(), model.initial_covariance_.copy())
    peer.bind(rows)
    results = peer.smooth(update_representation=False, update_filter=False)
    return results.smoothed_state.T, results.smoothed_state_cov.T


def kalman(_):
    print_header("states", "columns", "sequences", "missing", "sepset", "statsmodels", "ratio")
    ratios, cases = {}, [(*size, 1, gaps) for size, gaps in itertools.product(SIZES, (0, 0.1))]
    for count, width, rows, sequences, gaps in [*cases, (4, 2, 10, 100_000, 0.1)]:
        generator, lengths = np.random.default_rng(count), np.full(sequences, rows)
        model = random_model(count, width, generator)
        X = model.sample(rows * sequences, lengths, seed=0)[0]
        X[generator.random(X.shape) < gaps] = np.nan
        own, found = seconds(partial(model.smooth, X, lengths))
        settings, times = [{}, {"filter_univariate": True}], []
        settings += [{"filter_collapsed": True}] * (width > count)
        for options, threads in itertools.product(settings, (1, None)) if sequences == 1 else [({}, 1)]:
            with threadpool_limits(threads):
                call = partial(statsmodels_smoothed, model, np.split(X, sequences), **options)
                theirs, expected = seconds(call, 0.2) if sequences == 1 else once(call)
            for ours, right in zip(found, expected, strict=True):
                np.testing.assert_allclose(ours, right, atol=1e-7)
            times.append(theirs)
        name = count, width, f"{sequences:,} × {rows:,}", f"{gaps:.0%}"
        ratios[name] = min(times) / own
        print_row(*name, seconds_text(own), seconds_text(min(times)), ratio_text(ratios[name]))
    print_summary("Kalman smoother", ratios)
