"""This reader takes a graph that was saved with `numpy.savez`, under PyG's names. It unpickles nothing."""

import zlib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from nodecwr.data.checks import checked_csr
from nodecwr.data.readers import GraphArguments
from nodecwr.data.schema import MASKS
from nodecwr.errors import InputError
from nodecwr.findings import Finding

MAX_BYTES = 32 * 2**30  # unpacked. It keeps a small packed file from exhausting the memory, and was set by judgement
CSR_PARTS = ("x_data", "x_indices", "x_indptr", "x_shape")
EDGE_ARRAYS = ("edge_weight", "edge_attr", "edge_type")
ARRAYS = ("edge_index", "y", "x", *CSR_PARTS, *EDGE_ARRAYS, *MASKS)


def read_npz(path: Path, with_masks: bool) -> GraphArguments:
    """Return the arguments of `Graph` for a file. Edges are taken as given, so an undirected one is listed twice."""
    try:
        arrays = _read_arrays(path)
        if not with_masks:
            arrays = {name: array for name, array in arrays.items() if name not in MASKS}
        return arguments_from_arrays(arrays)
    except InputError as error:
        raise InputError.of(error.kind, "{path}: {problem}", path=str(path), problem=error.finding) from None
    except OSError as error:
        cause = error.strerror or str(error)
        raise InputError.of("unreadable_file", "{path}: {cause}.", path=str(path), cause=cause) from None
    except (BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        template = "{path} is not a whole .npz file ({cause}). Write it with numpy.savez."
        raise InputError.of("unreadable_file", template, path=str(path), cause=str(error)) from None


def arguments_from_arrays(arrays: Mapping[str, np.ndarray]) -> GraphArguments:
    """Return the arguments of `Graph` for named arrays. Without `y` no node has a label, which will do to predict."""
    _require_array("edge_index", arrays)
    is_sparse = any(name in arrays for name in CSR_PARTS)
    if is_sparse == ("x" in arrays):
        template = 'give either "x" or the CSR arrays {names}, and not both.'
        raise InputError.of("missing_array", template, names=", ".join(CSR_PARTS))
    return {
        "x": _sparse_features(arrays) if is_sparse else arrays["x"],
        **{name: arrays.get(name) for name in ("edge_index", "y", *MASKS)},
        **edge_column_arguments(arrays["edge_index"], arrays),
    }


def edge_column_arguments(edge_index: Any, arrays: Mapping[str, Any]) -> GraphArguments:
    """Return PyG's arrays of edge values as `edge_columns`, with `notes` on any that do not suit the edges."""
    columns: dict[str, Any] = {}
    notes = []
    for name in EDGE_ARRAYS:
        if arrays.get(name) is None:
            continue
        if not _has_a_finite_row_for_each_edge(arrays[name], edge_index):
            template = "Left out (not a dense row of finite numbers for each edge): {name}"
            notes.append(Finding("column_left_out", template, name=name))
            continue
        values = np.asarray(arrays[name])
        if values.ndim == 2:
            columns |= {f"{name}[{position}]": column for position, column in enumerate(values.T)}
        elif name == "edge_type":
            columns[name] = pd.Categorical(values)
        else:
            columns[name] = values
    return {"edge_columns": columns, "notes": notes}


def _has_a_finite_row_for_each_edge(values: Any, edge_index: Any) -> bool:
    if issparse(values):
        return False
    values = np.asarray(values)
    if values.dtype.kind not in "biuf" or values.ndim not in (1, 2):
        return False
    return values.shape[:1] == np.shape(edge_index)[1:] and not np.isinf(values).any()


def _read_arrays(path: Path) -> dict[str, np.ndarray]:
    with ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        _refuse_misspelt_masks(members)
        members = {name: member for name, member in members.items() if name in ARRAYS}
        size = sum(member.file_size for member in members.values())
        if size > MAX_BYTES:
            template = "it unpacks to {size:,.0f} GiB; the limit is {limit} GiB."
            raise InputError.of("too_large", template, size=size / 2**30, limit=MAX_BYTES // 2**30)
        return {name: _read_array(archive, member, name) for name, member in members.items()}


def _refuse_misspelt_masks(names: Collection[str]) -> None:
    """Raise for a name such as `valid_mask`. Ignoring it, as other arrays are, would silently change the split."""
    absent_masks = set(MASKS) - set(names)
    for name in sorted(set(names) - set(ARRAYS)):
        nearest = get_close_matches(name, absent_masks, n=1, cutoff=0.7)
        if nearest:
            template = 'there is an array "{name}" but no "{nearest}". Rename it, or leave it out.'
            raise InputError.of("unknown_name", template, name=name, nearest=nearest[0])


def _read_array(archive: ZipFile, member: ZipInfo, name: str) -> np.ndarray:
    try:
        with archive.open(member) as stream:
            array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, EOFError, MemoryError, RuntimeError, zlib.error) as error:
        template = '"{name}" cannot be read as an array of numbers ({cause}).'
        raise InputError.of("unreadable_file", template, name=name, cause=str(error)) from None
    if array.dtype.kind not in "biuf":
        template = '"{name}" should hold numbers, but holds {dtype}.'
        raise InputError.of("not_numbers", template, name=name, dtype=array.dtype.name)
    return array


def _require_array(name: str, arrays: Mapping[str, np.ndarray]) -> None:
    if name not in arrays:
        raise InputError.of("missing_array", 'there is no array "{name}".', name=name)


def _sparse_features(arrays: Mapping[str, np.ndarray]) -> csr_array:
    for name in CSR_PARTS:
        _require_array(name, arrays)
    data, indices, indptr, shape = (arrays[name] for name in CSR_PARTS)
    if any(array.dtype.kind not in "iu" for array in (indices, indptr, shape)):
        raise InputError.of("not_whole_numbers", "x_indices, x_indptr and x_shape should hold integers.")
    try:
        return checked_csr(csr_array((data.astype(np.float32), indices, indptr), shape=tuple(shape)))
    except (ValueError, TypeError, OverflowError) as error:
        template = "{names} do not make a CSR matrix: {cause}."
        raise InputError.of("bad_matrix", template, names=", ".join(CSR_PARTS), cause=str(error)) from None
