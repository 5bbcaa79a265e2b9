import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import sepset


@pytest.mark.parametrize("method", ["tan", "orders"])
def test_it_comes_near_the_true_networks_posterior(commute, method):
    frame = sepset.sample(commute, 20_000, seed=0)
    X, y = frame.drop(columns="late").mask(np.random.default_rng(0).random((len(frame), 5)) < 0.1), frame["late"]
    classifier = sepset.NetworkClassifier(method).fit(X, y.mask(y.index % 5 == 0))
    assert classifier.target_ == "late" and list(classifier.classes_) == ["no", "yes"]
    error = np.abs(classifier.predict_proba(X) - sepset.predict(commute, X, "late").to_numpy()).mean()
    assert error < (0.02 if method == "tan" else 0.01)


@pytest.mark.filterwarnings("ignore::sepset.ColumnNotice")
def test_the_titanic_file_as_it_is(data):
    X = sepset.TableFile(data / "tables" / "titanic_train.csv").read()
    y = X.pop("Survived")
    assert cross_val_score(sepset.NetworkClassifier(on_unknown="missing"), X, y).mean() > 0.77
