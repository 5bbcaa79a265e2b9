"""The same results on a cluster of processes as in memory."""

import os
import threading

import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster

import sepset
from sepset.learning import partitions
from sepset.learning.networks.sample import Rows


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def spread(frame):
    return dd.from_pandas(frame, npartitions=3)


def assert_same(one, other, frame):
    assert (one.scope, getattr(one, "arcs", ())) == (other.scope, getattr(other, "arcs", ()))
    np.testing.assert_allclose(sepset.log_likelihood(one, frame), sepset.log_likelihood(other, frame), atol=1e-6)


@pytest.mark.parametrize("name", ["network", "mixed"])
def test_fit_and_em(client, request, with_gaps, name):
    model = request.getfixturevalue(name)
    complete = sepset.sample(model, 2000, seed=0)
    for frame in (complete, with_gaps(complete, 0.2)):
        assert_same(sepset.fit(model, spread(frame), tol=1e-3), sepset.fit(model, frame, tol=1e-3), frame)


@pytest.mark.parametrize("method", ["orders", "hill-climb", "pc", "exact", "chow-liu"])
def test_learn(client, rows, method):
    assert sepset.learn(spread(rows), method=method) == sepset.learn(rows, method=method)


@pytest.mark.parametrize("continuous", ["bins", "gaussian"])
def test_learn_from_measurements_with_missing_cells(client, mixed, with_gaps, continuous):
    frame = with_gaps(sepset.sample(mixed, 3000, seed=0), 0.1).assign(id=range(3000))
    with pytest.warns(sepset.ColumnNotice, match="'id'"):
        found = [sepset.learn(table, continuous=continuous, tol=1e-3) for table in (spread(frame), frame)]
    assert_same(*found, frame)


def test_a_markov_network(client, rows):
    found = [sepset.fit([("a", "b"), ("b", "d")], table, directed=False) for table in (spread(rows), rows)]
    assert_same(*found, rows)


def test_updates_and_checks(client, network, rows):
    fitted = sepset.fit(network, rows[:100])
    assert_same(sepset.update(fitted, spread(rows)), sepset.update(fitted, rows), rows)
    for check in (sepset.arc_confidence, sepset.cross_validate):
        found, expected = (check(table, 2, method="chow-liu") for table in (spread(rows), rows))
        assert found.round(9).equals(expected.round(9))


def test_predictions_stay_lazy(client, network, rows, with_gaps):
    frame = with_gaps(rows, 0.2)
    for verb, arguments in ((sepset.predict, ["d"]), (sepset.log_likelihood, [])):
        lazy, expected = verb(network, spread(frame), *arguments), verb(network, frame, *arguments)
        np.testing.assert_allclose(lazy.compute(), expected)
        assert lazy.compute().index.equals(expected.index)


def test_only_statistics_come_back(client, rows, with_gaps, monkeypatch):
    """Whatever the workers send is far smaller than the rows, and is never rows."""
    import cloudpickle

    sizes, total = [], partitions.Partitions.sum

    def watched(self, function):
        result = total(self, function)
        assert not isinstance(result, Rows)
        sizes.append(len(cloudpickle.dumps(result)))
        return result

    monkeypatch.setattr(partitions.Partitions, "sum", watched)
    monkeypatch.delattr(partitions.Partitions, "collect")
    sepset.learn(
        spread(with_gaps(rows.sample(100_000, replace=True, random_state=0, ignore_index=True), 0.01).iloc[:, :4]),
        tol=1e-2,
    )
    assert sizes and max(sizes) < 20_000


def test_a_worker_is_killed_midway(client, rows, with_gaps, monkeypatch):
    frame = with_gaps(rows, 0.1)
    expected, total, passes = sepset.learn(frame, method="chow-liu"), partitions.Partitions.sum, []
    victim = min(client.run(os.getpid).values())

    def killing(self, function):
        passes.append(function)
        if len(passes) == 12:
            threading.Timer(0.005, os.kill, [victim, 9]).start()
        return total(self, function)

    monkeypatch.setattr(partitions.Partitions, "sum", killing)
    assert_same(sepset.learn(spread(frame), method="chow-liu"), expected, frame)
    assert len(passes) > 24 and victim not in client.run(os.getpid).values()
