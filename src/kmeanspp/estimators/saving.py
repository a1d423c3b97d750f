"""Saved models: a ZIP archive of one JSON document and .npy arrays. Nothing in it is ever executed."""

import importlib
import json
import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from kmeanspp.atomic import atomic_write

FORMAT = "kmeanspp"
VERSION = 1

_DOCUMENT = "model.json"
# The only classes that a file can name, with the modules that offer them.
_CLASSES = {
    "KMeans": "kmeanspp",
    "MiniBatchKMeans": "kmeanspp",
    "BisectingKMeans": "kmeanspp",
    "Canopy": "kmeanspp",
    "CanopyKMeans": "kmeanspp",
    "JaccardKMeans": "kmeanspp",
    "Model": "kmeanspp.prepare.model",
    "Measures": "kmeanspp.prepare.measures",
    "Places": "kmeanspp.prepare.measures",
    "Vectors": "kmeanspp.prepare.measures",
    "Texts": "kmeanspp.prepare.texts",
    "Baskets": "kmeanspp.prepare.texts",
    "Weighted": "kmeanspp.prepare.texts",
}
# How scikit-learn routes arguments to an estimator belongs to the pipeline around it.
_NOT_STATE = {"_metadata_request"}


class Saveable:
    """Gives `save` to a class whose parameters and attributes are plain data."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the parameters and the fitted state to one file, which `kmeanspp.load` reads back.

        Parameters
        ----------
        path : str or path
            The file to write. A file already there is replaced only once the new one is complete.

        Raises
        ------
        ValueError
            If a parameter is a function, such as a callable `init` or `tokenizer`: the file holds no code.

        Examples
        --------
        >>> from kmeanspp import KMeans, load
        >>> KMeans(2, random_state=0).fit([[0.0], [1.0], [9.0]]).save("model.kmeanspp")  # doctest: +SKIP
        >>> load("model.kmeanspp").predict([[8.0]])  # doctest: +SKIP
        array([1], dtype=int32)
        """
        encoder = _Encoder()
        document = {"format": FORMAT, "version": VERSION, "model": encoder.encode(self, type(self).__name__)}
        with atomic_write(path) as stream, zipfile.ZipFile(stream, "w") as archive:
            # A bare ZipInfo has a fixed date, so equal models give equal bytes.
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
            for name, array in encoder.arrays.items():
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model written by an estimator's `save` or by ``kmeanspp fit --model``.

    Parameters
    ----------
    path : str or path
        The file to read.

    Returns
    -------
    model : estimator
        The estimator as it was saved. A file from the command gives a model whose `predict` takes a data frame,
        prepares its columns as the command did, and labels its rows.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or was written in a newer version of the format.

    Examples
    --------
    >>> from kmeanspp import load
    >>> load("model.kmeanspp").cluster_centers_  # doctest: +SKIP
    array([[0.5],
           [9. ]])
    """
    with Path(path).open("rb") as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                document = _read_document(archive)
                if document["version"] <= VERSION:
                    model = _decode(document["model"], archive)
                    if not isinstance(model, Saveable):
                        raise TypeError("the file holds no model")
                    return model
        except ImportError:
            raise
        except Exception as error:  # the parsers of ZIP, JSON and .npy each fail in several ways of their own
            raise ValueError(f"{path} is damaged or is not a kmeanspp model. Save the model again.") from error
    raise ValueError(
        f"{path} is in version {document['version']} of the model format, and this kmeanspp reads up to version "
        f"{VERSION}. Upgrade kmeanspp."
    )


def _read_document(archive: zipfile.ZipFile) -> Any:
    # With nothing compressed, a small file cannot unpack into a huge one.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("a member is compressed")
    document = json.loads(archive.read(_DOCUMENT))
    if document["format"] != FORMAT:
        raise ValueError("the format is another")
    return document


def _class_named(name: str) -> Any:
    return getattr(importlib.import_module(_CLASSES[name]), name)


class _Encoder:
    """Turns values into JSON, where every object has one key that names its kind, and sets their arrays aside."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic):  # before float and str, which some NumPy scalars subclass
            return {"scalar": self._store(np.asarray(value))}
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) == {str} else [self.encode(item, where) for item in value]
        if isinstance(value, tuple | range):
            return {"tuple": self.encode(list(value), where)}
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            return {"dict": self._encode_fields(value, where)}
        if isinstance(value, os.PathLike):
            return {"path": os.fspath(value)}
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.encode(value.get_state(), where)}
        if isinstance(value, Saveable):
            return {"object": self._encode_object(value, where)}
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {"csr": self.encode([rows.data, rows.indices, rows.indptr, rows.shape], where)}
        if hasattr(value, "__array__"):
            array = np.asarray(value)
            if array.dtype.hasobject:
                return {"objects": self.encode([array.ravel().tolist(), array.shape], where)}
            return {"array": self._store(array)}
        kind = "a function" if callable(value) else f"a {type(value).__name__}"
        raise ValueError(
            f"Cannot save {where}: it is {kind}, and a model file holds plain data only. "
            "Replace it with a plain value first, with set_params if it is a parameter."
        )

    def _encode_object(self, value: Any, where: str) -> dict[str, Any]:
        name = type(value).__name__
        if name not in _CLASSES or _class_named(name) is not type(value):
            raise ValueError(f"Cannot save {where}: a model file holds kmeanspp's own classes only, not subclasses.")
        attributes = {key: item for key, item in vars(value).items() if key not in _NOT_STATE}
        # A class with no get_params is a dataclass: all its attributes are parameters.
        params = value.get_params(deep=False) if hasattr(value, "get_params") else attributes
        state = {key: item for key, item in attributes.items() if key not in params}
        return {"class": name, "params": self._encode_fields(params, where), "state": self._encode_fields(state, where)}

    def _encode_fields(self, fields: dict[str, Any], where: str) -> dict[str, Any]:
        return {key: self.encode(item, f"{where}.{key}") for key, item in fields.items()}

    def _store(self, array: np.ndarray) -> str:
        name = f"{len(self.arrays)}.npy"
        self.arrays[name] = array
        return name


def _decode(node: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(node, list):
        return node if set(map(type, node)) == {str} else [_decode(item, archive) for item in node]
    if not isinstance(node, dict):
        return node
    [(kind, content)] = node.items()
    match kind:
        case "float":
            return float(content)
        case "path":
            return Path(content)
        case "tuple":
            return tuple(_decode(content, archive))
        case "dict":
            return {key: _decode(item, archive) for key, item in content.items()}
        case "array" | "scalar":
            with archive.open(content) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
                if member.read(1):  # the checksum is tested at a member's end
                    raise ValueError("an array is shorter than its member")
            return array[()] if kind == "scalar" else array
        case "objects":
            items, shape = _decode(content, archive)
            return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        case "csr":
            *parts, shape = _decode(content, archive)
            rows = sparse.csr_array(tuple(parts), shape=shape)
            rows.check_format(full_check=True)  # compiled code trusts these indices
            return rows
        case "random_state":
            generator = np.random.RandomState()
            generator.set_state(_decode(content, archive))
            return generator
        case "object":
            model = _class_named(content["class"])(**_decode({"dict": content["params"]}, archive))
            vars(model).update(_decode({"dict": content["state"]}, archive))
            return model
    raise ValueError(f"unknown kind of value: {kind}")
