"""A CRF with ready-made features, for words in CoNLL and CoNLL-U files."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from sepset.data.attributes import Attributes
from sepset.data.chunk_tags import are_chunk_tags, chunks_in, forbidden_by_bio, stray_tags
from sepset.data.conll import LAYOUT, NO_LABEL, UNIVERSAL, Field, TokenFile
from sepset.data.templates import tokens_with_features
from sepset.estimators.base import Estimator, check_argument
from sepset.estimators.crf import ChainCRF, split_rows
from sepset.families.arguments import NON_NEGATIVE
from sepset.families.support import Integers
from sepset.runtime.arrays import Ints, starts_of
from sepset.runtime.errors import ColumnNotice, DataError, ModelError, TooLarge, listing, warn
from sepset.runtime.files import FilePath

MAX_LABELS = 1000

_FEW_VALUES = 200  # a column of no more has a closed set of them, which tells it from other columns


@dataclasses.dataclass
class Tally:
    """Of one label, or of one kind of chunk."""

    true: int = 0
    predicted: int = 0
    right: int = 0

    @property
    def precision(self) -> float:
        return self.right / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.right / max(self.true, 1)

    @property
    def f1(self) -> float:
        return 2 * self.right / max(self.true + self.predicted, 1)


@dataclasses.dataclass
class Evaluation:
    """`by_kind` counts whole chunks where the labels mark them, as B-NP does, and otherwise tokens."""

    tokens: int
    accuracy: float
    chunks: Tally | None
    by_kind: dict[str, Tally]


class Tagger(Estimator):
    """`label` is the column to predict, and `features` are those to read beside the `word`. See docs/tagging.md."""

    _limits: ClassVar = {"l2": NON_NEGATIVE, "l1": NON_NEGATIVE, "max_iter": Integers(1)}
    _shapes: ClassVar = {"label_": None, "features_": None, "word_": None, "_width": None, "_values": None}
    word_: Field
    label_: Field
    _width: int  # of the training file
    features_: list[Field]
    _values: list[list[str] | None]  # of each feature column, the commonest first, if they are few

    def __init__(
        self,
        label: Field | None = None,
        features: Sequence[Field] | None = None,
        *,
        word: Field | None = None,
        l2: float = 1.0,
        l1: float = 0.0,
        max_iter: int = 200,
    ) -> None:
        self.label = label
        self.features = features
        self.word = word
        self.l2 = l2
        self.l1 = l1
        self.max_iter = max_iter

    def fit(self, path: FilePath) -> Self:
        self._start_fit()
        file = TokenFile(path)
        word, label, features = self._chosen_columns(file)
        self.word_, self._width = file.field(word), file.width
        self.label_, self.features_ = file.field(label), list(map(file.field, features))
        self._values = [_values_of(file.columns[at]) for at in features]
        labels = _labels(file, label)
        if len(distinct := {*itertools.chain.from_iterable(labels)} - {None}) > MAX_LABELS:
            raise TooLarge(
                f"{path} has {len(distinct):,} labels in column {self.label_!r}; the limit is {MAX_LABELS:,}"
            )
        for stray in sorted(stray_tags(distinct)) if are_chunk_tags(distinct) else ():
            place = file.place(file.columns[label].index(stray))
            warn(f"{place}: the label {stray!r} marks no chunk as B-NP does, and counts as outside any", ColumnNotice)
        moves = {pair for own in labels for pair in itertools.pairwise([None, *own])}
        strict = are_chunk_tags(distinct) and moves.isdisjoint(forbidden_by_bio(list(distinct)))
        self.crf_ = ChainCRF(self.l2, self.l1, forbidden="bio" if strict else (), max_iter=self.max_iter, tol=1e-3)
        attributes = Attributes()
        self.crf_._fit(tokens_with_features(self._read(file), file.starts, attributes), attributes, labels)
        self._finish_fit(None, 1 + len(features))
        return self

    def predict(self, sentences: Any) -> list[list[str]]:
        """A sentence is a list of words; or, for a tagger with features, of (word, feature, ...) tuples."""
        self._check_fitted()
        sentences = list(sentences) if np.iterable(sentences) else [sentences]
        if any(isinstance(sentence, str) or not np.iterable(sentence) for sentence in sentences):
            raise DataError("predict takes a list of sentences, each of which is a list of words")
        rows = [(token,) if isinstance(token, str) else token for sentence in sentences for token in sentence]
        wanted = f"a word and {len(self.features_)} further texts" if self.features_ else "a word"
        for row in rows:
            if not (
                np.iterable(row) and list(map(isinstance, row, itertools.repeat(str))) == [True] * self.n_features_in_
            ):
                raise DataError(f"each token must be {wanted}, not {row!r:.80}")
        columns = list(zip(*rows, strict=True)) or [()] * self.n_features_in_
        return self._predict(columns, starts_of(map(len, sentences)))

    def tag(self, path: FilePath) -> Iterator[str]:
        """The file's lines, with the predicted labels."""
        self._check_fitted()
        file = TokenFile(path)
        if file.starts[-1] < 3 and file.width > len(self.features_) + 4 and not file.is_universal:
            raise DataError(f"{file.place(0)} has {file.width} columns, and looks like running text. {LAYOUT}")
        predicted = self._predict(self._read(file), file.starts)
        return file.with_labels(list(itertools.chain.from_iterable(predicted)), self.label_)

    def evaluate(self, path: FilePath, label: Field | None = None) -> Evaluation:
        """Against the file's own labels, in the column that the tagger was trained on or in `label`."""
        self._check_fitted()
        file = TokenFile(path)
        truth = _labels(file, file.position(self._moved(self.label_, file) if label is None else label, "label"))
        predicted = self._predict(self._read(file), file.starts)
        pairs = [pair for both in zip(truth, predicted, strict=True) for pair in zip(*both, strict=True) if pair[0]]
        if {true for true, _ in pairs}.isdisjoint(self.crf_.classes_):
            raise DataError(
                f"{path} has none of the tagger's labels, {listing(self.crf_.classes_)}, in that column (label)"
            )
        chunked = are_chunk_tags(self.crf_.classes_) and len(pairs) == file.starts[-1]
        true: set[tuple[Any, ...]]
        found: set[tuple[Any, ...]]
        if chunked:
            true, found = (
                {(*c, at) for at, own in enumerate(each) for c in chunks_in(own)} for each in (truth, predicted)
            )
        else:
            true, found = ({(pair[side], at) for at, pair in enumerate(pairs)} for side in (0, 1))
        counts = [collections.Counter(item[0] for item in items) for items in (true, found, true & found)]
        by_kind = {kind: Tally(*(own[kind] for own in counts)) for kind in sorted({*counts[0], *counts[1]})}
        chunks = Tally(*(own.total() for own in counts)) if chunked else None
        return Evaluation(len(pairs), sum(a == b for a, b in pairs) / len(pairs), chunks, by_kind)

    def score(self, path: FilePath) -> float:
        """The share of the labelled tokens that are tagged rightly."""
        return self.evaluate(path).accuracy

    def _chosen_columns(self, file: TokenFile) -> tuple[int, int, list[int]]:
        word = file.word if self.word is None else file.position(self.word, "word")
        if file.width == word + 1 and self.label is None:
            raise DataError(f"{file.path} has no column of labels after its words (label). {LAYOUT}")
        usual = "upos" if file.is_universal else file.width
        label = file.position(usual if self.label is None else self.label, "label")
        if self.features is None:
            features = [] if file.is_universal else list(range(word + 1, label))
        else:
            given = [self.features] if isinstance(self.features, int | str) else self.features
            features = [file.position(field, "feature") for field in given]
        if label in (word, *features):
            role = "word" if label == word else "feature"
            raise DataError(f"column {file.field(label)!r} cannot hold the labels, as the tagger reads it ({role})")
        return word, label, features

    def _word_in(self, file: TokenFile) -> int:
        """A column that was given holds only in a file like that of the training."""
        return file.word if self.word is None or file.width != self._width else file.position(self.word_, "word")

    def _moved(self, field: Field, file: TokenFile) -> Field:
        """Numbered columns keep their distance from the word, whatever stands before it."""
        if isinstance(field, str) or isinstance(self.word_, str):
            return field
        return field + self._word_in(file) + 1 - self.word_

    def _read(self, file: TokenFile) -> list[Sequence[str]]:
        fields = [self._moved(field, file) for field in self.features_]
        columns = [file.columns[file.position(field, "one of the tagger's features")] for field in fields]
        for field, cells, values in zip(fields, columns, self._values, strict=True):
            if values and 2 * sum(map(set(values).__contains__, cells)) < len(cells):
                raise DataError(
                    f"{file.path}: column {field!r} holds such as {listing(dict.fromkeys(cells), 3)}, but the tagger "
                    f"needs a feature there, such as {listing(values, 3)}"
                )
        return [file.columns[self._word_in(file)], *columns]

    def _predict(self, columns: Sequence[Sequence[str]], starts: Ints) -> list[list[str]]:
        return self.crf_._predict(tokens_with_features(columns, starts, self.crf_._attributes))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"crf_parameters": self.crf_.get_params(), "crf": self.crf_._state()}

    def _restore(self, state: Mapping[str, Any]) -> None:
        super()._restore(state)
        self.crf_ = ChainCRF(**state["crf_parameters"])
        self.crf_._restore(state["crf"])
        if not len(self.features_) == len(self._values) == self.n_features_in_ - 1:
            raise ModelError("the tagger's features do not match its number of columns")
        if not all(type(field) is int or field in UNIVERSAL for field in (self.word_, self.label_, *self.features_)):
            raise ModelError("each of the tagger's columns must be a number, or a name in CoNLL-U")
        check_argument("width", self._width, Integers(2))


def _values_of(cells: Sequence[str]) -> list[str] | None:
    counts = collections.Counter(cells)
    return [value for value, _ in counts.most_common()] if len(counts) <= _FEW_VALUES else None


def _labels(file: TokenFile, position: int) -> list[list[Any]]:
    cells = [None if cell in (NO_LABEL, "") else cell for cell in file.columns[position]]
    if not any(cells):
        raise DataError(f"{file.path} has no label in column {file.field(position)!r} (label)")
    return split_rows(cells, file.starts)
