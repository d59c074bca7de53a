"""Nested values in a NumPy archive: JSON for the structure, and plain arrays. No pickles."""

import dataclasses
import datetime as dt
import json
import zipfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from bandwise._utils.atomic_write import write_atomically
from bandwise._utils.errors import InputError

MAX_ARCHIVE_BYTES = 8 * 2**30  # Twice the arrays of the largest fit that can be saved
_HEADER = "header"
_DAMAGE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, EOFError, LookupError),
    *(RuntimeError, TypeError, ValueError),
)
# Values that categories may have, as text and back. A datetime is also a date, so it comes first.
_SCALARS: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "datetime": (dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": (dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "duration": (
        dt.timedelta,
        lambda v: v // dt.timedelta.resolution,
        dt.timedelta.resolution.__mul__,
    ),
    "decimal": (Decimal, str, Decimal),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


@dataclasses.dataclass(frozen=True)
class ArchiveFormat:
    """Only `classes`, which are dataclasses or named tuples, are built when a file is read."""

    name: str
    version: int
    classes: Sequence[type]

    def write_value(self, path: str, value: Any) -> None:
        arrays: dict[str, Any] = {}
        header = {
            "format": self.name,
            "version": self.version,
            "value": self._encode(value, arrays),
        }
        arrays[_HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        with write_atomically([path]) as temporary_paths, temporary_paths[path].open("wb") as file:
            np.savez_compressed(file, allow_pickle=False, **arrays)

    def read_value(self, path: str) -> Any:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_ARCHIVE_BYTES:
                    raise InputError(f"{path} holds more than {MAX_ARCHIVE_BYTES >> 30} GiB")
            with np.load(path, allow_pickle=False) as arrays:
                header = json.loads(arrays[_HEADER].tobytes())
                self._validate_header(path, header)
                return self._decode(header["value"], arrays)
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None
        except _DAMAGE_ERRORS:
            message = f"{path} is not a {self.name} file, or it is truncated or damaged"
            raise InputError(message) from None

    def _validate_header(self, path: str, header: Mapping[str, Any]) -> None:
        if header["format"] != self.name:
            raise InputError(f"{path} is not a {self.name} file")
        if header["version"] > self.version:
            raise InputError(
                f"{path} has format version {header['version']}, and this release reads up to "
                f"version {self.version}: upgrade bandwise"
            )

    def _encode(self, value: Any, arrays: dict[str, Any]) -> Any:
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or isinstance(value, int | float | str):
            return value
        if isinstance(value, np.ndarray):
            arrays[name := f"array_{len(arrays)}"] = value
            return {"array": name}
        if type(value) in self.classes:
            is_dataclass = dataclasses.is_dataclass(value)
            names = [f.name for f in dataclasses.fields(value)] if is_dataclass else value._fields
            fields = {name: self._encode(getattr(value, name), arrays) for name in names}
            return {"object": [type(value).__name__, fields]}
        if type(value) in (list, tuple):
            return {type(value).__name__: [self._encode(item, arrays) for item in value]}
        if isinstance(value, Mapping):
            return {"mapping": [self._encode(pair, arrays) for pair in value.items()]}
        for tag, (cls, to_json, _) in _SCALARS.items():
            if isinstance(value, cls):
                return {tag: to_json(value)}
        raise InputError(f"a {self.name} file cannot hold values of type {type(value).__name__}")

    def _decode(self, node: Any, arrays: Mapping[str, Any]) -> Any:
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if tag == "array":
            return arrays[content]
        if tag == "object":
            class_name, fields = content
            cls = {each.__name__: each for each in self.classes}[class_name]
            return cls(**{name: self._decode(field, arrays) for name, field in fields.items()})
        if tag in _SCALARS:
            return _SCALARS[tag][2](content)
        container: Any = {"list": list, "tuple": tuple, "mapping": dict}[tag]
        return container(self._decode(item, arrays) for item in content)
