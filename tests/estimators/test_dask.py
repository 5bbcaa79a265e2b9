import contextlib

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import sepset
from sepset.learning import partitions


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    kind = np.sort(random.integers(3, size=20_000))  # sorted, so that partitions see different labels
    cells = {"x": random.normal(1e9 + 4 * kind), "y": random.normal(-kind), "n": random.poisson(1 + 3 * kind)}
    return pd.DataFrame(cells | {"label": np.array(["a", "b", "c"])[kind]}).mask(random.random((20_000, 4)) < 0.1)


@pytest.mark.parametrize("scheduler", [contextlib.nullcontext, lambda: Client(processes=False, dashboard_address=None)])
def test_a_frame_in_partitions_gives_the_same_models(frame, scheduler):
    def fitted(table):
        classifier = sepset.NaiveBayes({"n": "poisson"}).fit(table[["x", "y", "n"]], table.label)
        return classifier, sepset.Mixture(3, {"n": "poisson"}, random_state=0).fit(table)

    with scheduler():
        models = fitted(dd.from_pandas(frame, npartitions=5))
    for parted, whole in zip(models, fitted(frame)):
        np.testing.assert_allclose(parted.predict_proba(frame), whole.predict_proba(frame), atol=1e-5)


def test_an_array_too_large_to_keep_with_an_empty_partition(frame, monkeypatch):
    monkeypatch.setattr(partitions, "default_limit", lambda: 0)
    X = frame[["x", "y"]].to_numpy()
    parted, whole = (
        sepset.Mixture(3, random_state=0).fit(rows) for rows in (da.from_array(X, ((9000, 0, 11_000), 1)), X)
    )
    np.testing.assert_allclose(parted.trace_, whole.trace_, rtol=1e-7)


def test_a_fault_is_named_by_its_row_in_the_whole():
    with pytest.raises(sepset.DataError, match="row 25, column 0: 0 is outside"):
        sepset.Mixture(2, "gamma").fit(abs(da.arange(40, chunks=10) - 25)[:, None])
