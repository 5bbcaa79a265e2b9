"""Hidden Markov models against hmmlearn and dynamax."""

import itertools
import logging
import warnings
from functools import partial

import numpy as np
from harness import once, print_header, print_row, print_summary, ratio_text, seconds, seconds_text

import sepset
from sepset.families import Categorical, Gaussian

STATES = (2, 4, 8, 16, 64, 256)
STEPS = 10


def planted(count, kind, generator):
    """States that last some steps, and emissions that overlap."""
    start, table = np.full(count, 1 / count), 0.7 * np.eye(count) + 0.3 * generator.dirichlet(np.ones(count), count)
    if kind == "categorical":
        emission = Categorical(generator.dirichlet(np.full(30, 0.5), count))
    else:
        emission = Gaussian(count ** (1 / 3) * generator.standard_normal((count, 3)), 1.0)
    return sepset.HiddenMarkovModel.from_parameters(start, table, emission)


def cases(most_rows, most_products, states=STATES):
    """Each model with one long sequence, and with sequences of ten steps."""
    for count, kind, short in itertools.product(states, ("categorical", "gaussian"), (False, True)):
        model, rows = planted(count, kind, np.random.default_rng(count)), min(most_rows, most_products // count**2)
        lengths = np.full(rows // 10, 10) if short else np.array([rows])
        X = model.sample(lengths.sum(), lengths, seed=0)[0]
        yield (count, kind, f"{len(lengths):,} × {lengths[0]:,}"), model, X, lengths


def hmmlearn_twin(model, **options):
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    options = {"n_components": model.n_states_, "implementation": "scaling", "init_params": ""} | options
    if hasattr(model, "emissionprob_"):
        peer = hmm.CategoricalHMM(**options)
        peer.emissionprob_ = model.emissionprob_.copy()
    else:
        peer = hmm.GaussianHMM(covars_prior=0, **options)
        peer.n_features, peer.means_ = model.n_features_in_, model.means_
        peer.covars_ = model.covars_.diagonal(axis1=1, axis2=2)
    peer.startprob_, peer.transmat_ = model.startprob_.copy(), model.transmat_.copy()
    return peer


def dynamax_calls(model, sequences):
    """Compiled for one shape of input, in double precision, from NumPy to NumPy."""
    import jax

    jax.config.update("jax_enable_x64", True)
    from dynamax.hidden_markov_model import inference

    start, table, asarray = model.startprob_, jax.numpy.asarray(model.transmat_), jax.numpy.asarray

    def scores(x):
        if hasattr(model, "emissionprob_"):
            return asarray(np.log(model.emissionprob_.T))[x[:, 0]]
        deviations = np.sqrt(model.covars_.diagonal(axis1=1, axis2=2))
        return jax.scipy.stats.norm.logpdf(x[:, None], model.means_, deviations).sum(axis=2)

    def compiled(function):
        batched = jax.jit(jax.vmap(lambda x: function(start, table, scores(x))))
        return lambda X: np.asarray(batched(X.reshape(sequences, -1, X.shape[1])))

    def smoother(function):
        return compiled(lambda *chain: function(*chain).smoothed_probs)

    smoothers = [smoother(inference.hmm_smoother), smoother(inference.hmm_two_filter_smoother)]
    return {"predict": [compiled(inference.hmm_posterior_mode)], "predict_proba": smoothers}


def baum_welch(_):
    """Ten steps from the same parameters; and a whole `fit` of ten steps, with each side's own start."""
    warnings.simplefilter("ignore")
    print_header("states", "emission", "sequences", "sepset", "hmmlearn", "ratio", "ratio with own starts")
    ratios, wholes = {}, {}
    for name, model, X, lengths in cases(10**6, 8 * 10**8):
        ours = sepset.HiddenMarkovModel(**model.get_params()).set_params(max_iter=STEPS, tol=0, smoothing=0)
        ours.set_params(refine=("start", "transitions", "emission"))
        peer = hmmlearn_twin(model, n_iter=STEPS, tol=-np.inf)
        own, theirs = seconds(partial(ours.fit, X, lengths), 0.3)[0], once(partial(peer.fit, X, lengths))[0]
        np.testing.assert_allclose(ours.trace_, list(peer.monitor_.history)[: ours.n_iter_], rtol=1e-4)
        fresh = sepset.HiddenMarkovModel(name[0], name[1], max_iter=STEPS, tol=0, random_state=0)
        if name[1] == "gaussian":
            peer = type(peer)(name[0], implementation="scaling", n_iter=STEPS, tol=-np.inf, random_state=0)
            whole = once(partial(peer.fit, X, lengths))[0]
        else:  # hmmlearn's start is random, and takes no time
            whole = theirs
        ratios[name], wholes[name] = theirs / own, whole / seconds(partial(fresh.fit, X, lengths), 0.3)[0]
        assert ours.n_iter_ == fresh.n_iter_ == STEPS
        print_row(*name, seconds_text(own), seconds_text(theirs), ratio_text(ratios[name]), ratio_text(wholes[name]))
    print_summary("Baum-Welch", ratios)
    print_summary("With own starts", wholes)


def decoding(_):
    ratios = {"predict": {}, "predict_proba": {}}
    columns = ("sepset", "over hmmlearn", "over dynamax")
    print_header(
        "states", "emission", "sequences", *(f"{job}: {c}" for job in ("Viterbi", "smoothing") for c in columns)
    )
    for name, model, X, lengths in cases(10**6, 8 * 10**8):
        peer, calls, cells = hmmlearn_twin(model), dynamax_calls(model, len(lengths)), []
        for method, found in ratios.items():
            answer = getattr(model, method)(X, lengths)
            for call in calls[method]:  # paths may differ where they tie
                assert np.isclose(call(X).reshape(answer.shape), answer, atol=1e-8).mean() > 0.99
            own = seconds(partial(getattr(model, method), X, lengths))[0]
            peers = (
                once(partial(getattr(peer, method), X, lengths))[0],
                min(seconds(partial(call, X))[0] for call in calls[method]),
            )
            found[name] = min(peers) / own
            cells += [seconds_text(own), *(ratio_text(peer / own) for peer in peers)]
        assert np.isclose(model.decode(X, lengths)[0], peer.decode(X, lengths)[0], rtol=1e-9)
        print_row(*name, *cells)
    print_summary("Viterbi", ratios["predict"])
    print_summary("Smoothing", ratios["predict_proba"])
