"""One suite of laws for every sequence model. Each case gives its model's answers, and the network that it equals."""

import itertools
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from sklearn.base import clone

import sepset
from sepset import Continuous, Factor, LinearGaussian, Table, Variable, previous
from sepset.families import Categorical, Gaussian
from sepset.runtime import threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SAVED = Path(__file__).with_name("saved")
STEPS = 4


def chain_of(name, states):
    return [Variable(f"{name}[{step}]", states) for step in range(STEPS)]


class Hidden:
    """`answers` gives the log-likelihood of a short sequence, and the posterior of each step's `x`."""

    sequence = (0, 2, None, 1)
    planted = sepset.HiddenMarkovModel.from_parameters(
        [0.5, 0.5], [[0.9, 0.1], [0.3, 0.7]], Categorical([[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]])
    )

    def answers(self, model):
        return model.score(self.sequence), model.predict_proba(self.sequence)

    def network(self, model):
        x, y = chain_of("x", [0, 1]), chain_of("y", [0, 1, 2])
        nodes = [Table(x[0], model.startprob_), *(Table(b, model.transmat_, [a]) for a, b in itertools.pairwise(x))]
        nodes += [Table(seen, model.emissionprob_, [state]) for state, seen in zip(x, y)]
        return sepset.BayesianNetwork(nodes), {v.name: cell for v, cell in zip(y, self.sequence) if cell is not None}

    def fit(self, steps, size=20_000):
        X = self.planted.sample(size, lengths := [size // 2, 0, size // 4, size // 4], seed=0)[0]
        start = {"transitions": [[0.6, 0.4], [0.5, 0.5]], "emission": Categorical([[0.4, 0.3, 0.3], [0.3, 0.3, 0.4]])}
        model = sepset.HiddenMarkovModel(**start, refine=list(start), max_iter=steps, tol=1e-3).fit(X, lengths)
        return model, model.trace_

    def error(self, model):
        return max(abs(getattr(model, n) - getattr(self.planted, n)).max() for n in ("transmat_", "emissionprob_"))


class Markov:
    sequence = (0, 2, 2, 1)
    table = np.random.default_rng(0).dirichlet([3, 3, 3], (3, 3))

    def answers(self, model):
        return model.score(self.sequence[:-1]), model.predict_proba(self.sequence[:-1])

    def network(self, model):
        y, last = chain_of("y", [0, 1, 2]), Variable("x[0]", [0, 1, 2])
        nodes = [Table(y[0], model.startprob_), Table(y[1], model.predict_proba([0, 1, 2], [1, 1, 1]), y[:1])]
        nodes += [Table(y[2], model.transmat_, y[:2]), Table(last, model.transmat_, y[1:3])]
        return sepset.BayesianNetwork(nodes), {v.name: cell for v, cell in zip(y[:3], self.sequence)}

    def fit(self, steps, size=20_000):
        X, bounds = [0, 0], self.table.cumsum(axis=2)
        for chance in np.random.default_rng(1).random(size if steps > 1 else 10):
            X.append(int(bounds[X[-2], X[-1]].searchsorted(chance)))
        return sepset.MarkovChain(2, symbols=range(3)).fit(X), None

    def error(self, model):
        return abs(model.transmat_ - self.table).max()


class Field:
    sequence = np.random.default_rng(0).normal(size=(STEPS, 2))
    weights, moves = np.array([[1.0, -1.0], [-0.5, 0.5]]), np.array([[0.6, -0.6], [-0.6, 0.6]])

    def answers(self, model):
        return -model.log_probability([self.sequence], [[0] * STEPS])[0], model.predict_proba([self.sequence])[0]

    def network(self, model):
        """Scaled so that the path of zeros weighs 1."""
        x, scores = chain_of("x", [0, 1]), self.sequence @ model.weights_.toarray()
        scores[[0, -1]] += model.ends_
        factors = [Factor([v], np.exp(own - own[0])) for v, own in zip(x, scores)]
        moves = np.exp(model.transitions_ - model.transitions_[0, 0])
        return sepset.MarkovNetwork([*factors, *(Factor(pair, moves) for pair in itertools.pairwise(x))]), {}

    def fit(self, steps, size=20_000):
        generator, paths = np.random.default_rng(1), np.array(list(itertools.product([0, 1], repeat=5)))
        X = generator.normal(size=(size // 5, 5, 2))
        scores = (X @ self.weights)[:, np.arange(5), paths].sum(2) + self.moves[paths[:, :-1], paths[:, 1:]].sum(1)
        y = paths[(scores + generator.gumbel(size=scores.shape)).argmax(axis=1)]
        model = sepset.ChainCRF(l2=0.01, max_iter=steps).fit(X, np.where(generator.random(y.shape) < 0.1, None, y))
        return model, -model.trace_

    def error(self, model):
        stay = np.trace(model.transitions_) - np.trace(model.transitions_[::-1])
        return max(abs(model.weights_.toarray() - self.weights).max(), abs(stay / 4 - 0.6))


class Kalman:
    sequence = np.array([[0.3, 1.0], [np.nan, 2.0], [np.nan, np.nan], [-1.0, 0.5]])
    planted = sepset.KalmanFilter.from_parameters(
        transition=0.9,
        transition_covariance=0.5,
        observation=[[1.0], [2.0]],
        observation_covariance=[0.4, 1.0],
        initial_covariance=2,
    )

    def answers(self, model):
        found = model.smooth(self.sequence)
        return model.score(self.sequence), np.hstack([found.mean, found.std])

    def network(self, model):
        x, nodes, evidence = [Continuous(f"x[{step}]") for step in range(STEPS)], [], {}
        nodes.append(LinearGaussian(x[0], model.initial_mean_[0], model.initial_covariance_[0, 0]))
        for a, b in itertools.pairwise(x):
            nodes.append(LinearGaussian(b, 0, model.transition_covariance_[0, 0], {a: model.transition_[0, 0]}))
        for step, at in np.argwhere(~np.isnan(self.sequence)):
            noise, slope = model.observation_covariance_[at, at], model.observation_[at, 0]
            nodes.append(LinearGaussian(Continuous(name := f"y{at}[{step}]"), 0, noise, {x[step]: slope}))
            evidence[name] = self.sequence[step, at]
        return sepset.BayesianNetwork(nodes), evidence

    def fit(self, steps, size=20_000):
        X = self.planted.sample(size, lengths := [size // 2, 0, size // 2], seed=0)[0]
        X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
        model = sepset.KalmanFilter(observation=[[1.0], [2.0]], max_iter=steps).fit(X, lengths)
        return model, model.trace_

    def error(self, model):
        names = ("transition_", "transition_covariance_", "observation_covariance_")
        return max(abs(getattr(model, name) - getattr(self.planted, name)).max() for name in names)


class Dynamic:
    """A hidden cause, of a variable that also follows its own past."""

    sequence = pd.DataFrame({"y": [0, 1, None, 1], "z": [1, None, 0, 0]})
    x, y, z = (Variable(name, [0, 1]) for name in "xyz")

    def model(self, stay, follow, show):
        x, y, z = self.x, self.y, self.z
        nodes = [Table(x, stay, [previous(x)]), Table(y, follow, [previous(y), x]), Table(z, show, [x])]
        return sepset.DynamicNetwork(nodes, [Table(x, [0.5, 0.5]), Table(y, [0.5, 0.5])])

    @property
    def planted(self):
        follow = [[[0.9, 0.1], [0.4, 0.6]], [[0.6, 0.4], [0.1, 0.9]]]
        return self.model([[0.9, 0.1], [0.2, 0.8]], follow, [[0.85, 0.15], [0.2, 0.8]])

    def answers(self, model):
        return sepset.log_likelihood(model, self.sequence).sum(), sepset.smoothed(model, self.sequence, "x").to_numpy()

    def network(self, model):
        cells = self.sequence.stack().dropna()
        return sepset.unroll(model, STEPS), {f"{name}[{step}]": cell for (step, name), cell in cells.items()}

    def fit(self, steps, size=20_000):
        wide = sepset.sample(sepset.unroll(self.planted, 20), size // 20, seed=0).to_numpy()
        frame, even = pd.DataFrame(wide.reshape(-1, 3)[:, 1:], columns=["y", "z"]), [0.5, 0.5]
        start = self.model([even] * 2, [[even] * 2] * 2, [[0.6, 0.4], [0.4, 0.6]])
        model = sepset.fit(start, frame, lengths=[20] * (size // 20), max_iter=steps, n_init=1)
        return model, np.array(model.report.trace)

    def error(self, model):
        return max(abs(model.node(n).probabilities - self.planted.node(n).probabilities).max() for n in "xyz")


CASES = [Hidden(), Markov(), Field(), Kalman(), Dynamic()]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: type(case).__name__)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(case):
    return case.fit(300)


def assert_same(ours, theirs, tolerance=1e-9):
    for one, other in zip(ours, theirs):
        np.testing.assert_allclose(one, other, rtol=tolerance, atol=tolerance)


def enumerated(network, evidence, targets):
    """For continuous variables, from their joint Gaussian."""
    names = list(network.variables)
    if not network.continuous:
        terms = [part for f in network.factors for part in (f.values, list(map(names.index, f.variables)))]
        terms += [p for n, s in evidence.items() for p in (np.equal(network.states(n), s) * 1.0, [names.index(n)])]
        total = np.einsum(*terms, [])
        return np.log(total), [np.einsum(*terms, [names.index(name)]) / total for name in targets]
    links = np.eye(len(names))
    for row, node in enumerate(network.nodes):
        links[row, [names.index(parent.name) for parent in node.inputs]] -= node.coefficients
    spread = np.linalg.inv(links)
    mean = spread @ [node.intercept for node in network.nodes]
    covariance = spread * [node.variance for node in network.nodes] @ spread.T
    seen, hidden = (list(map(names.index, own)) for own in (evidence, targets))
    block, gaps = covariance[np.ix_(seen, seen)], list(evidence.values()) - mean[seen]
    gain = np.linalg.solve(block, covariance[seen]).T
    total = -(gaps @ np.linalg.solve(block, gaps) + np.linalg.slogdet(2 * np.pi * block)[1]) / 2
    return total, np.column_stack([mean + gain @ gaps, abs((covariance - gain @ covariance[seen]).diagonal()) ** 0.5])[
        hidden
    ]


def test_answers_equal_enumeration_and_the_network_engine(case, fitted):
    network, evidence = case.network(fitted[0])
    targets = [name for name in network.variables if name.startswith("x")]
    assert_same(case.answers(fitted[0]), enumerated(network, evidence, targets))
    found = sepset.marginals(network, evidence, targets)
    posteriors = [[found[n].mean, found[n].std] if network.continuous else np.asarray(found[n]) for n in targets]
    total = sepset.log_probability if evidence else sepset.log_partition
    assert_same(case.answers(fitted[0]), (total(network, evidence), posteriors))


def test_no_step_lowers_the_objective(fitted):
    if (trace := fitted[1]) is None:
        pytest.skip("it is fitted by counting")
    assert len(trace) > 5 and np.diff(trace).min() > -1e-10 * abs(trace[-1])


def test_planted_parameters_are_recovered_from_a_start_that_misses_them(case, fitted):
    assert case.error(fitted[0]) < 0.06 < case.error(case.fit(1)[0])


def test_a_file_and_a_pickle_keep_every_bit(case, fitted, tmp_path):
    sepset.save(fitted[0], tmp_path / "model.json.gz")
    for copy in (sepset.load(tmp_path / "model.json.gz"), pickle.loads(pickle.dumps(fitted[0]))):
        assert_same(case.answers(copy), case.answers(fitted[0]), 0)
    if hasattr(fitted[0], "get_params"):
        assert not hasattr(clone(fitted[0]), "n_features_in_")


def test_files_of_version_1_open(case):
    expected = json.loads((SAVED / "answers.json").read_text())[kind := type(case).__name__]
    assert_same(case.answers(sepset.load(SAVED / f"{kind}.json")), expected, 1e-8)


def test_a_damaged_file_is_refused(case, tmp_path):
    document = json.loads((SAVED / f"{type(case).__name__}.json").read_text())
    parts = document.get("fitted") or {key: document[key] for key in ("first", "step", "initial")}
    for lost in parts:
        rest = {key: value for key, value in parts.items() if key != lost}
        changes = {"fitted": rest} if "fitted" in document else {lost: None}
        (tmp_path / "model.json").write_text(json.dumps(document | changes))
        with pytest.raises(sepset.ModelError, match=r"model\.json: "):
            sepset.load(tmp_path / "model.json")


def test_threads_change_no_bit(case, monkeypatch):
    results = []
    for count in (2, 1):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        results.append(case.answers(case.fit(3, 100_000)[0]))
    assert_same(*results, 0)


def test_expected_counts_are_the_gradient_of_the_log_likelihood():
    """With no smoothing, a step of EM moves each row of a table to its probabilities times their gradients."""
    start, table, X = [0.3, 0.7], np.array([[0.6, 0.4], [0.2, 0.8]]), np.random.default_rng(0).normal(size=50)
    emission = Gaussian([-1, 1], 1)

    def score(logs):
        chances = np.exp(logs).reshape(2, 2)
        return sepset.HiddenMarkovModel.from_parameters(start, chances / chances.sum(1)[:, None], emission).score(X)

    model = sepset.HiddenMarkovModel(2, emission, start=start, transitions=table, refine="transitions", smoothing=0)
    visits = model.from_parameters(start, table, emission).predict_proba(X)[:-1].sum(axis=0)
    gradient = visits[:, None] * (model.set_params(max_iter=1).fit(X).transmat_ - table)
    np.testing.assert_allclose(optimize.approx_fprime(np.log(table).ravel(), score), gradient.ravel(), atol=1e-5)
