"""Tiny models against known answers."""

import numpy as np
import pandas as pd
import planted
import pytest
from scipy import special

from sepset import neural

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
TINY = {"hidden": 48, "learning_rate": 1e-2, "random_state": 0}
SLOW = {"hidden": 64, "layers": 2, "learning_rate": 4e-3, "max_steps": 2500, "patience": 99, "random_state": 0}


def test_a_linear_vae_reaches_probabilistic_pca():
    assert abs(planted.linear_gap(learning_rate=2e-2, max_steps=2000)) < 0.03


@pytest.mark.parametrize(("kind", "options", "gap"), [("spline", TINY | {"max_steps": 300}, 0.05), ("ode", SLOW, 0.08)])
def test_a_flow_comes_near_a_mixture(kind, options, gap):
    model = neural.Flow(kind, transforms=2, **options).fit(planted.ring(8000, 0.3)[0])
    assert abs(planted.ring_gap(model, 0.3)) < gap


@pytest.mark.parametrize("kind", [neural.Flow, neural.Diffusion, neural.Autoregressive, neural.VAE])
def test_a_density_integrates_to_one_in_the_datas_own_units(kind):
    generator = np.random.default_rng(0)
    labels = generator.choice(3, 500, p=[0.6, 0.3, 0.1])
    frame = pd.DataFrame({"size": 1e4 * generator.lognormal(labels / 2, 0.7), "kind": np.array(list("abc"))[labels]})
    model = kind(max_steps=60, **TINY).fit(frame)
    sizes = 1e3 * np.sinh(np.linspace(-6, 8, 500))
    densities = {own: np.exp(model.score_samples(pd.DataFrame({"size": sizes, "kind": own}))) for own in "abc"}
    masses = {own: np.trapezoid(density, sizes) for own, density in densities.items()}
    drawn = model.sample(2000, **({"method": "ddim", "steps": 50} if kind is neural.Diffusion else {}))[
        "kind"
    ].value_counts(normalize=True)
    assert sum(masses.values()) == pytest.approx(1, abs=0.04) and masses == pytest.approx(dict(drawn), abs=0.05)


def test_diffusion_covers_a_ring_follows_a_class_and_paints_in():
    X, modes = planted.ring(8000, 0.15)
    model = neural.Diffusion(**SLOW | {"max_steps": 4000}).fit(X, modes)
    for method in ("ancestral", "ddim"):
        near, error = planted.ring_cover(model.sample(3000, method=method, steps=50), 0.15)
        assert near > 0.85 and error < 0.04
    plain, guided = (model.sample(300, 2, guidance=own, steps=50) for own in (1, 3))
    assert abs(plain.mean(axis=0) - planted.CENTRES[2]).max() < 0.1
    assert (guided - plain)[:, 1].mean() > 0.02  # away from the other modes
    painted = model.impute(np.tile([0, np.nan], (200, 1)), steps=30)
    assert not painted[:, 0].any() and np.mean(abs(abs(painted[:, 1]) - 2) < 0.5) > 0.85


def test_a_gan_covers_a_ring():
    model = neural.GAN(8, max_steps=4000, batch_size=128, **TINY | {"learning_rate": 4e-3}).fit(
        planted.ring(8000, 0.15)[0]
    )
    near, error = planted.ring_cover(model.sample(3000), 0.15)
    assert near > 0.8 and error < 0.04


@pytest.mark.parametrize("network", ["attention", "lstm"])
def test_an_autoregressive_model_nears_an_hmms_entropy(network):
    gap, share = planted.entropy_gap(3000, 20, network=network, hidden=32, layers=1, max_steps=400, learning_rate=1e-2)
    assert gap > -0.005 and share < 0.1


def test_sequences_of_any_length_sum_to_one_and_are_drawn_so():
    model = neural.Autoregressive(max_steps=150, **TINY | {"hidden": 16}).fit(["a", "ab", "ab", "bba", ""] * 40)
    words = ["", *("".join("ab"[bit] for bit in bits) for length in range(1, 7) for bits in np.ndindex((2,) * length))]
    shares, drawn = np.exp(model.score_samples(words)), model.sample(4000)
    assert (
        shares.sum() == pytest.approx(1, abs=0.01)
        and abs(shares - [drawn.count(own) / 4000 for own in words]).max() < 0.03
    )
    weights = model.attention(["ab"])
    assert (
        np.allclose(weights.sum(axis=-1), 1) and not np.triu(weights, 1).any() and set(model.embeddings_) == {"a", "b"}
    )


@pytest.mark.parametrize("kind", ["top", "batch"])
def test_a_sparse_autoencoder_recovers_a_dictionary(kind):
    assert planted.recovered(32, 48, 10_000, kind, max_steps=1500) >= 0.95


def test_a_vae_fills_gaps_from_the_other_cells():
    generator = np.random.default_rng(0)
    x = generator.normal(size=1500)
    frame = pd.DataFrame(
        {"x": x, "twice": 2 * x + generator.normal(0, 0.2, 1500), "sign": np.where(x > 0, "plus", "minus")}
    )
    gappy = frame.mask(np.eye(4, 3, dtype=bool)[generator.integers(4, size=1500)])
    filled = neural.VAE(2, max_steps=400, **TINY).fit(gappy).impute(gappy)
    assert (
        (filled.x - x).std() < 0.1
        and (filled.sign == frame.sign).mean() > 0.97
        and filled.where(gappy.notna()).equals(gappy)
    )


def test_a_classifier_is_calibrated_and_takes_sequences():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 2))
    truth = special.expit(2 * X[:, 0] * X[:, 1])
    model = neural.Classifier(random_state=0).fit(X, np.where(generator.random(3000) < truth, "yes", "no"))
    assert abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.05
    words = ["".join(generator.choice(list("abc"), generator.integers(2, 7))) for _ in range(600)]
    model = neural.Classifier(network="lstm", layers=1, max_steps=120, **TINY).fit(
        words, ["ab" in own for own in words]
    )
    assert model.predict(["cabc", "bac"]).tolist() == [True, False]


@pytest.mark.parametrize("kind", [neural.Flow, neural.Autoregressive, neural.VAE])
def test_scores_of_counts_are_their_shares_among_samples(kind):
    generator = np.random.default_rng(0)
    counts = pd.DataFrame({"claims": generator.integers(1, 100, 1500) * (generator.random(1500) < 0.1)})
    model = kind(**TINY | {"hidden": 16, "max_steps": 150}).fit(counts)
    chances = np.exp(model.score_samples(pd.DataFrame({"claims": np.arange(-100, 400)}), draws=128))
    drawn = model.sample(4000, seed=0).claims
    assert drawn.dtype == np.int64 and drawn.min() == 0
    assert chances.sum() == pytest.approx(1, abs=0.04)
    assert chances[:101].sum() == pytest.approx((drawn == 0).mean(), abs=0.04)


def test_a_flows_labels_have_no_more_than_all_the_probability():
    frame = pd.DataFrame(
        np.random.default_rng(0).choice(list("abc"), (1000, 2), p=[0.8, 0.15, 0.05]), columns=["x", "y"]
    )
    model = neural.Flow(**TINY | {"hidden": 16, "max_steps": 100}).fit(frame)
    assert np.exp(model.score_samples(frame.drop_duplicates())).sum() == pytest.approx(1, abs=0.02)


def test_a_context_at_its_mean_is_not_taken_for_none():
    generator = np.random.default_rng(0)
    y = generator.uniform(0, 100, 2000)
    model = neural.Diffusion(**TINY | {"layers": 1, "max_steps": 600}).fit(
        (y + generator.normal(0, 2, 2000))[:, None], y
    )
    assert model.sample(300, y.mean(), steps=30).std() < 5 < 20 < model.sample(300, steps=30).std()


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_a_classifier_does_not_take_a_gap_for_the_mean(gaps):
    generator = np.random.default_rng(0)
    x = generator.normal(size=3000)
    y, X = abs(x) < 0.3, np.where(generator.random(3000) < gaps, np.nan, x)[:, None]
    at_mean, unknown = neural.Classifier(**TINY | {"max_steps": 600}).fit(X, y).predict_proba([[0.0], [np.nan]])[:, 1]
    assert at_mean > 0.9 and unknown == pytest.approx(y.mean(), abs=0.1)
