import tracemalloc

import numpy as np
import oracle
import pandas as pd
import polars as pl
import pytest

import sepset
from sepset import Continuous, DynamicNetwork, LinearGaussian, NoisyOr, Table, Variable, previous

pytestmark = pytest.mark.filterwarnings("ignore::sepset.ColumnNotice")
RAIN, UMBRELLA = Variable("rain", [True, False]), Variable("umbrella", [True, False])
GUARD = DynamicNetwork(
    [Table(RAIN, [[0.7, 0.3], [0.3, 0.7]], [previous(RAIN)]), NoisyOr(UMBRELLA, {RAIN: 0.875}, leak=0.2)],
    [Table(RAIN, [0.5, 0.5])],
)


def random_model(generator):
    variables, nodes, initial = oracle.random_variables(generator, generator.integers(1, 5)), [], []
    zeros = generator.choice([0, 0.3])

    def table(variable, parents):
        return Table(variable, oracle.random_rows(generator, (*map(len, parents), len(variable)), zeros), parents)

    for at, variable in enumerate(variables):
        present = [parent for parent in variables[:at] if generator.random() < 0.5]
        past = [previous(parent) for parent in variables if generator.random() < 0.3]
        nodes.append(table(variable, [*past, *present]))
        initial += [table(variable, variables[:at][-1:])] * (bool(past) or generator.random() < 0.2)
    if generator.random() < 0.4:
        level, noise, parent = Continuous("level"), Continuous("noise"), variables[0]
        spread = LinearGaussian(noise, generator.normal(size=len(parent)), 1, switches=[parent])
        nodes += [spread, LinearGaussian(level, 0, 0.5, {previous(level): 0.8, noise: 1})]
        initial.append(LinearGaussian(level, 1, 2))
    return DynamicNetwork(nodes, initial)


def sequences(model, count, steps, seed=0):
    wide = sepset.sample(sepset.unroll(model, steps), count, seed=seed)
    names = {name: [f"{name}[{step}]" for step in range(steps)] for name in model.variables}
    return pd.DataFrame({name: wide[own].to_numpy().ravel() for name, own in names.items()})


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(25))
def test_random_models_agree_with_their_unrolled_networks(seed):
    generator = np.random.default_rng(seed)
    model, steps = random_model(generator), 4
    frame, network = sequences(model, 2, steps), sepset.unroll(model, steps)
    shares = [0 if name == "level" else generator.choice([0, 0.4, 1]) for name in frame]
    frame = frame.mask(generator.random(frame.shape) < shares)
    found = [
        verb(model, frame, model.variables, lengths=[steps] * 2)[steps:] for verb in (sepset.filtered, sepset.smoothed)
    ]
    gains = sepset.log_likelihood(model, frame, lengths=[steps] * 2)[steps:].cumsum()
    cells = frame[steps:].reset_index(drop=True).stack().dropna()
    for step in range(steps):
        for answers, last in zip(found, (step, steps - 1)):
            evidence = {f"{name}[{at}]": cell for (at, name), cell in cells.items() if at <= last}
            assert gains.iloc[last] == pytest.approx(sepset.log_probability(network, evidence), abs=1e-9)
            posterior = sepset.marginals(network, evidence, [f"{name}[{step}]" for name in model.variables])
            expected = [np.asarray(own) if hasattr(own, "keys") else [own.mean, own.std] for own in posterior.values()]
            np.testing.assert_allclose(answers.iloc[step], np.concatenate(expected), atol=1e-9)
    tracker = sepset.tracker(model, model.variables, observed=[name for name, share in zip(frame, shares) if not share])
    pieces = [tracker.update(rows) for rows in (frame[steps:-3], frame[:0], frame[-3:])]
    np.testing.assert_allclose(np.vstack(pieces), found[0], atol=1e-9)
    assert tracker.log_likelihood == pytest.approx(gains.iloc[-1], abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_em_never_falls_on_random_models(seed):
    generator = np.random.default_rng(seed)
    frame = sequences(model := random_model(generator), 40, 5)
    frame = frame.mask(generator.random(frame.shape) < [0.3 * (name != "level") for name in frame])
    fitted = sepset.fit(model, frame, lengths=[5] * 40, tol=1e-4)
    assert np.diff(fitted.report.trace).min() > -1e-10 and fitted.arcs == model.arcs


def test_the_umbrella_of_russell_and_norvig():
    days = pl.DataFrame({"umbrella": [True, True]})
    assert sepset.filtered(GUARD, days)["rain=True"].round(3).to_list() == [0.818, 0.883]
    assert sepset.smoothed(GUARD, days)["rain=True"].round(3).to_list() == [0.883, 0.883]
    tracker = sepset.tracker(GUARD, "rain")
    tracker.update({"umbrella": True})
    assert tracker.forecast(1).iloc[0, 0] == pytest.approx(0.627, abs=5e-4) == tracker.update({}).iloc[0, 0]


def test_a_tracker_keeps_nothing_of_the_past():
    tracker, days = sepset.tracker(GUARD, "rain"), pd.DataFrame({"umbrella": np.arange(20_000) % 3 > 0})
    tracker.update(days)
    tracemalloc.start()
    for _ in range(20):
        tracker.update(days)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 400_000 and tracker.steps == 420_000


def test_many_observed_variables_need_no_joint_state():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(200, 20)), columns=list("abcdefghijklmnopqrst"))
    model = sepset.fit([(previous(name), name) for name in frame], frame, lengths=[150, 0, 50], prior=None)
    pairs = np.delete(np.column_stack([frame.a[:-1], frame.a[1:]]), 149, axis=0)
    np.testing.assert_allclose(model.node("a").probabilities, pd.crosstab(*pairs.T, normalize="index"))
    assert model.first.node("a").probabilities[1] == frame.a[[0, 150]].mean()
    assert sepset.fit(model.arcs, frame, lengths=[150, 50], prior=None).node("b") == model.node("b")
    with pytest.raises(sepset.TooLarge, match="1,048,576 states together"):
        sepset.smoothed(model, frame[["a"]].iloc[:0].reindex([0]))


def test_a_hidden_regime_switches_an_autoregression():
    generator, regime, level = np.random.default_rng(0), np.tile([0] * 50 + [1] * 50, 20), [0.0]
    for state in regime[1:]:
        level.append((0.9, -0.5)[state] * level[-1] + generator.normal())
    frame = pd.DataFrame({"level": np.add(level, 1e6)})
    arcs = [(previous("regime"), "regime"), (previous("level"), "level"), ("regime", "level")]
    model = sepset.fit(arcs, frame, latent={"regime": 2}, continuous="gaussian", n_init=2)
    assert sorted(model.node("level").coefficients[:, 0]) == pytest.approx([-0.5, 0.9], abs=0.06)
    with pytest.raises(sepset.DataError, match="'level' is continuous"):
        sepset.smoothed(model, frame.mask(frame.index.to_frame().to_numpy() == 5))


def test_faults_are_named():
    for nodes, initial, message in (
        (GUARD.nodes, (), "'rain' needs a node in initial"),
        (GUARD.nodes[:1], GUARD.first.nodes, "each node in initial"),
        ([Table(UMBRELLA, np.eye(2), [previous(RAIN)])], (), r"'rain\[t-1\]' is a parent"),
        ([Table(previous(RAIN), [0.5, 0.5])], (), "can only be a parent"),
    ):
        with pytest.raises(sepset.ModelError, match=message):
            DynamicNetwork(nodes, initial)
    days = pd.DataFrame({"rain": [True, False], "umbrella": [True, None]})
    frozen = DynamicNetwork([Table(RAIN, np.eye(2), [previous(RAIN)]), GUARD.nodes[1]], GUARD.initial)
    for call, message in (
        (lambda: sepset.marginals(GUARD), "unroll"),
        (lambda: sepset.smoothed(frozen, days), "step 1 is impossible"),
        (lambda: sepset.smoothed(GUARD, days, lengths=[3]), "add up to 3"),
        (lambda: sepset.tracker(GUARD, observed="umbrella").update(days), "step 1 lacks 'umbrella'"),
        (lambda: sepset.fit([("rain", previous("rain"))], days), "back in time"),
        (lambda: sepset.fit([("rain", "umbrella")], days, lengths=[2]), "only with a dynamic network"),
    ):
        with pytest.raises(sepset.SepsetError, match=message):
            call()


def test_a_fit_reads_only_the_columns_that_arcs_name():
    frame = pd.DataFrame({"x": np.random.default_rng(0).normal(size=200), "id": ["a"] * 100 + ["b"] * 100})
    model = sepset.fit([(previous("x"), "x")], frame.assign(note=frame["id"]), lengths="id")
    assert model.variables == ("x",) and model == sepset.fit(model.arcs, frame[["x"]], lengths=[100, 100])
    with pytest.raises(sepset.DataError, match="no sequence has two rows"):
        sepset.fit(model, frame, lengths=[1] * 200)


def test_slices_without_arcs_between_them_are_counted():
    model = sepset.fit(DynamicNetwork(GUARD.initial), pd.DataFrame({"rain": [True] * 19 + [False]}), prior=None)
    assert model.node("rain").probabilities.tolist() == [0.95, 0.05]
