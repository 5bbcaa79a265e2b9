"""Models to and from files. The name's ending picks the format, from a fixed table."""

import functools
import importlib
import os
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from sepset.model.dynamic import DynamicNetwork
from sepset.model.networks import Network
from sepset.runtime.errors import DataError, ModelError, listing
from sepset.runtime.files import FilePath, extension, naming, read_bytes, read_text, replacing
from sepset.runtime.memory import garbage_collection_paused
from sepset.store import estimators

_FORMATS = {
    f".{ending}": f"sepset.formats.{module}"
    for module, endings in {
        "native": ["json"],
        "bif": ["bif"],
        "xmlbif": ["xmlbif", "bifxml", "xml"],
        "net": ["net"],
        "xdsl": ["xdsl"],
        "dsc": ["dsc"],
        "dne": ["dne", "dnet"],
        "uai": ["uai"],
        "dot": ["dot", "gv"],
    }.items()
    for ending in endings
}
_EXAMPLES = Path(__file__).with_name("examples")
_EXAMPLE_PREFIX, _WEIGHTS = "example:", ".safetensors"


def load(path: FilePath, families: Iterable[type] = (), network: Any = None) -> Any:
    """The model in a file of any format in docs/formats.md, which may be gzipped. "example:commute" ships with sepset.

    A file never names code to run, so an estimator with families of your own needs their classes in `families`,
    and one with a `network` of your own needs a module like it.
    """
    if isinstance(path, str) and path.startswith(_EXAMPLE_PREFIX):
        examples = {_EXAMPLE_PREFIX + file.stem: file for file in sorted(_EXAMPLES.iterdir())}
        if path not in examples:
            raise ModelError(f"there is no {path!r}; the examples are {listing(examples)}")
        path = examples[path]
    if (weighted := extension(path) == _WEIGHTS) or extension(path) == ".json":
        text, weights = (
            (estimators.document_in(path), read_bytes(path)) if weighted else (read_text(path, ModelError), b"")
        )
        restore = functools.partial(estimators.restored, families=families, network=network, weights=weights)
        read = functools.partial(
            format_of("any.json").read,
            other_kinds=dict.fromkeys([*estimators.KINDS, *estimators.NEURAL_KINDS], restore),
        )
    elif hasattr(module := format_of(path), "read"):
        text, read = read_text(path, ModelError), module.read
    else:
        raise ModelError(f"{path}: DOT holds a picture of a model, and is only written")
    with naming(path), garbage_collection_paused():
        return read(text)


def save(model: Any, path: FilePath) -> None:
    """Write a network or a fitted estimator, whole or not at all. Only .json keeps everything: see docs/formats.md."""
    if not isinstance(path, str | os.PathLike):
        raise ModelError(f"save takes the model and then a path, not a {type(path).__name__}")
    if (
        os.fspath(path).lower().endswith(_WEIGHTS)
        and type(model).__name__ in estimators.NEURAL_KINDS
        and estimators.is_estimator(model)
    ):
        with replacing(path) as file:
            file.buffer.write(estimators.as_safetensors(model))
        return
    if isinstance(model, Network | DynamicNetwork):
        if not hasattr(module := format_of(path), "write"):
            raise ModelError(f"{path}: this format is read but not written; save the model as .net")
        write = module.write
    elif not estimators.is_estimator(model):
        raise ModelError(
            f"save(model, path) takes one of sepset's networks or estimators, not a {type(model).__name__}"
        )
    elif extension(path) == ".json":
        write = estimators.write
    else:
        raise ModelError(f"{path}: only a .json file can hold a {type(model).__name__}")
    with naming(path), replacing(path) as file:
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
        raise ModelError(
            f"{path}: a model file's name must end in one of {listing(_FORMATS, 20)}, with or without '.gz'"
        )
    return importlib.import_module(_FORMATS[extension(path)])
