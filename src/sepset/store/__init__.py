"""Models to and from files. The name's ending picks the format, from a fixed table."""

import importlib
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from sepset.model.dynamic import DynamicNetwork
from sepset.model.networks import BayesianNetwork, MarkovNetwork
from sepset.runtime.errors import DataError, ModelError, listing
from sepset.runtime.files import FilePath, extension, naming, read_text, replacing
from sepset.store import estimators

_FORMATS = {".bif": "sepset.formats.bif", ".json": "sepset.formats.native", ".uai": "sepset.formats.uai"}
_EXAMPLES = Path(__file__).with_name("examples")
_EXAMPLE_PREFIX = "example:"


def load(path: FilePath, families: Iterable[type] = ()) -> Any:
    """The model in a .bif, .uai or .json file, which may be gzipped. "example:commute" ships with sepset.

    A file never names code to run, so an estimator with families of your own needs their classes in `families`.
    """
    if isinstance(path, str) and path.startswith(_EXAMPLE_PREFIX):
        examples = {_EXAMPLE_PREFIX + file.stem: file for file in sorted(_EXAMPLES.iterdir())}
        if path not in examples:
            raise ModelError(f"there is no {path!r}; the examples are {listing(examples)}")
        path = examples[path]
    module = format_of(path)
    text = read_text(path, ModelError)
    with naming(path):
        if extension(path) != ".json":
            return module.read(text)
        return module.read(
            text, dict.fromkeys(estimators.KINDS, lambda document: estimators.restored(document, families))
        )


def save(model: Any, path: FilePath) -> None:
    """Write a network or a fitted estimator, whole or not at all. Only .json keeps everything: see docs/formats.md."""
    if isinstance(model, BayesianNetwork | MarkovNetwork):
        write = format_of(path).write
        if model.continuous and extension(path) != ".json":
            raise ModelError(f"{path}: only a .json file can hold continuous variables")
    elif not (isinstance(model, DynamicNetwork) or estimators.is_estimator(model)):
        raise ModelError(
            f"save(model, path) takes one of sepset's networks or estimators, not a {type(model).__name__}"
        )
    elif extension(path) == ".json":
        write = format_of(path).write_dynamic if isinstance(model, DynamicNetwork) else estimators.write
    else:
        raise ModelError(f"{path}: only a .json file can hold a {type(model).__name__}")
    with replacing(path) as file:
        file.writelines(write(model))


def load_evidence(path: FilePath) -> dict[Any, Any]:
    """Evidence from a UAI .evid file, or from a .json object that maps variables to a state or a list."""
    text = read_text(path, DataError)
    with naming(path):
        if extension(path) != ".json":
            return dict(importlib.import_module(_FORMATS[".uai"]).read_evidence(text))
        evidence = importlib.import_module(_FORMATS[".json"]).parse_json(text, DataError)
        if not isinstance(evidence, dict):
            raise DataError('evidence must be an object, as in {"rain": "yes"}')
        try:
            return {name: set(value) if isinstance(value, list) else value for name, value in evidence.items()}
        except TypeError:
            raise DataError("a list in the evidence must hold only states") from None


def load_query(path: FilePath) -> list[int]:
    """The variables of a UAI .query file, for `over`."""
    text = read_text(path, DataError)
    with naming(path):
        return list(importlib.import_module(_FORMATS[".uai"]).read_query(text))


def format_of(path: FilePath) -> ModuleType:
    if extension(path) not in _FORMATS:
        raise ModelError(f"{path}: a model file's name must end in one of {listing(_FORMATS)}, with or without '.gz'")
    return importlib.import_module(_FORMATS[extension(path)])
