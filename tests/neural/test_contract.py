"""What holds for every neural estimator, on a GPU too where there is one."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import zuko
from sklearn.base import clone
from torch import nn

import sepset
from sepset import neural
from sepset.store.estimators import NEURAL_KINDS

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TINY = {"hidden": 4, "layers": 1, "max_steps": 3, "random_state": 0}
MODELS = {
    "VAE": neural.VAE(2, **TINY),
    "Flow": neural.Flow(transforms=1, **TINY),
    "Flow-ode": neural.Flow("ode", **TINY),
    "Diffusion": neural.Diffusion(**TINY),
    "GAN": neural.GAN(2, **TINY),
    "Autoregressive": neural.Autoregressive(**TINY),
    "Autoregressive-lstm": neural.Autoregressive(network="lstm", **TINY),
    "Classifier": neural.Classifier(**TINY),
    "SparseAutoencoder": neural.SparseAutoencoder(4, 2, **TINY),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
generative = pytest.mark.parametrize("model", list(MODELS.values())[:-2], ids=list(MODELS)[:-2])
STEPS = np.arange(40)
MIXED = pd.DataFrame(
    {
        "size": np.exp(STEPS / 9),
        "age": 20 + STEPS,
        "kind": ["a", "b", "c", "a"] * 10,
        "flag": STEPS % 3 == 0,
        "same": 7.5,
    }
)


def rows_for(model):
    return MIXED[["size", "age"]] if isinstance(model, neural.SparseAutoencoder) else MIXED


def fitted(model, X):
    return clone(model).fit(X, np.arange(len(X)) % 2 if isinstance(model, neural.Classifier) else None)


def answers(model, X):
    found = [
        getattr(model, name)(X) for name in ("score_samples", "predict_proba", "transform") if hasattr(model, name)
    ]
    found += [pd.DataFrame(model.sample(3)).select_dtypes("number")] if isinstance(model, neural.GAN) else []
    return np.concatenate([np.ravel(own.toarray() if hasattr(own, "toarray") else own) for own in found])


def test_the_list_has_every_kind():
    assert {type(model).__name__ for model in MODELS.values()} == set(NEURAL_KINDS)


@every_model
def test_seeds_files_and_pickles_give_the_same_answers(model, tmp_path):
    state, X = torch.get_rng_state(), rows_for(model)
    expected = answers(first := fitted(model, X), X.head(5))
    others = [fitted(model, X), pickle.loads(pickle.dumps(first))]
    for name in ("model.json.gz", "model.safetensors"):
        sepset.save(first, tmp_path / name)
        others.append(sepset.load(tmp_path / name))
    for other in others:
        np.testing.assert_allclose(
            answers(other, X.head(5).iloc[:, ::-1]), expected, rtol=1e-4 * torch.cuda.is_available()
        )
        assert other.get_params() == model.get_params()
    assert np.isfinite(expected).all() and torch.equal(state, torch.get_rng_state())
    with pytest.raises(sepset.SepsetError, match="not fitted"):
        answers(clone(model), X)


@every_model
def test_files_of_version_1_open(model):
    name = next(name for name, own in MODELS.items() if own is model)
    loaded, expected = (
        sepset.load(Path(__file__).with_name("saved") / f"{name}.json"),
        pd.read_json(Path(__file__).with_name("saved") / "answers.json", typ="series"),
    )
    found = answers(loaded, rows_for(model).head(2))
    assert np.isfinite(found).all() and (
        name == "GAN" or found[:2] == pytest.approx(expected[name], rel=1e-3, abs=1e-3)
    )


@generative
def test_samples_look_like_the_table(model):
    drawn = fitted(model, MIXED).sample(50)
    assert list(drawn) == list(MIXED) and set(drawn.kind) <= set("abc") and drawn.flag.dtype == bool
    assert (drawn.same == 7.5).all() and (drawn.age % 1 == 0).all() and drawn["size"].nunique() > 40
    assert isinstance(fitted(model, pl.from_pandas(MIXED)).sample(2), pl.DataFrame)


@generative
@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 2)])
def test_images(model, shape):
    images = np.random.default_rng(0).random((12, *shape))
    images = images > 0.5 if len(shape) == 2 else images
    own = fitted(model, images)
    drawn = own.sample(2)
    assert (drawn.shape, drawn.dtype) == ((2, *shape), images.dtype)
    assert not hasattr(own, "score") or np.isfinite(own.score_samples(images[:2])).all()


@every_model
def test_faults_are_named(model):
    X = rows_for(model)
    faults = {
        "at least 10 rows": X.head(4),
        "constant": pd.DataFrame({"a": [1.5] * 20}),
        "row 0, column 'size' is infinite": X.replace(1.0, np.inf),
    }
    for message, rows in faults.items():
        with pytest.raises(sepset.DataError, match=message):
            fitted(model, rows)
    if hasattr(model, "score_samples"):
        with pytest.raises(sepset.DataError, match=r"row 1, column 'kind'.*'z'"):
            fitted(model, X).score_samples(X.replace({"b": "z"}))


def test_a_diverging_loss_gives_a_valid_model_or_an_error():
    assert np.isfinite(neural.VAE(hidden=8, learning_rate=100.0, max_steps=200, random_state=0).fit(MIXED).score(MIXED))
    broken = nn.Sequential(nn.Linear(2, 2), nn.Threshold(1e9, np.nan))
    with pytest.raises(sepset.Unreliable, match="diverged"):
        neural.Classifier(network=broken).fit(MIXED[["size", "age"]], MIXED.flag)


class Straight(nn.Linear):
    def forward(self, noisy, times, context):
        return super().forward(noisy)


@pytest.mark.parametrize(
    ("name", "network"),
    [
        ("VAE", (nn.Linear(2, 4), nn.Linear(2, 2))),
        ("Flow", zuko.flows.MAF(2, hidden_features=[4])),
        ("Diffusion", Straight(2, 2)),
        ("GAN", (nn.Linear(2, 2), nn.Linear(2, 1))),
        ("Autoregressive", nn.Linear(4, 4)),
        ("Classifier", nn.Linear(2, 2)),
        ("SparseAutoencoder", nn.Linear(2, 4)),
    ],
)
def test_a_network_of_ones_own(name, network, tmp_path):
    X = MIXED[["size", "age"]]
    sepset.save(model := fitted(clone(MODELS[name]).set_params(network=network), X), path := tmp_path / "model.json")
    np.testing.assert_allclose(answers(sepset.load(path, network=network), X), answers(model, X), rtol=1e-4)
    assert not hasattr(model, "sample") or model.sample(2).shape == (2, 2)
    with pytest.raises(sepset.ModelError, match="network of your own"):
        sepset.load(path)


def test_a_network_that_does_not_fit_is_refused():
    class Peeking(nn.Linear):
        def forward(self, states):
            return super().forward(states.flip(1))

    for name, network, message in (
        ("Autoregressive", Peeking(4, 4), "causal"),
        ("Classifier", nn.Linear(99, 2), "does not fit"),
    ):
        with pytest.raises(sepset.DataError, match=message):
            fitted(clone(MODELS[name]).set_params(network=network), MIXED)


def test_a_flow_given_y():
    y = np.array(["low", "high"] * 200)
    X = np.random.default_rng(0).normal(np.where(y == "low", 0, 10))[:, None]
    model = neural.Flow(transforms=1, hidden=8, learning_rate=3e-2, max_steps=100, random_state=0).fit(X, y)
    assert abs(np.median(model.sample(200, "high")) - 10) < 0.5 and model.score(X, y) > model.score(X, y[::-1]) + 2
    with pytest.raises(sepset.DataError, match="fitted with y"):
        model.sample(2)


def test_the_core_never_imports_pytorch_and_the_extra_says_what_it_needs():
    code = "import sys; from sepset import *; print('torch' in sys.modules)\n"
    code += "sys.modules['torch'] = None; import sepset.neural"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "False\n" and 'pip install ".[neural]"' in done.stderr.splitlines()[-1]


class Peeking(nn.Module):
    """It looks `reach` steps ahead, once training has opened its gate."""

    def __init__(self, reach):
        super().__init__()
        self.reach, self.gate = reach, nn.Parameter(torch.zeros(()))

    def forward(self, states):
        return states + self.gate * nn.functional.pad(states, (0, 0, 0, self.reach))[:, self.reach :]


@pytest.mark.parametrize("network", [Peeking(1), Peeking(5), nn.TransformerEncoderLayer(4, 2, 8, 0.0)])
def test_a_network_that_sees_later_steps_or_other_rows_is_refused(network):
    with pytest.raises(sepset.DataError, match="causal"):
        neural.Autoregressive(network=network, **TINY | {"max_steps": 40}).fit(["abbabaab", "babbaaba"] * 20)


def test_a_decoder_of_too_few_outputs_is_refused():
    with pytest.raises(sepset.DataError, match="decoder must give 2"):
        neural.VAE(2, network=(nn.Linear(2, 4), nn.Linear(2, 1)), **TINY).fit(MIXED[["size", "age"]])


def test_tables_and_sequences_are_not_taken_for_each_other():
    model = neural.Autoregressive(**TINY)
    with pytest.raises(sepset.DataError, match="not a table"):
        model.fit(["text", "ex"] * 10).score_samples(pd.DataFrame({"text": ["ex", "tex"]}))
    assert set(model.fit(MIXED[["kind", "size"]].to_numpy().tolist()).sample(30)[:, 0]) <= set("abc")


def test_samples_of_bytes_are_bytes():
    drawn = fitted(MODELS["Flow"], np.random.default_rng(0).choice([0, 9, 255], (20, 4, 4))).sample(200)
    assert drawn.dtype.kind == "i" and (drawn.min(), drawn.max()) == (0, 255)
