"""Named arrays in .npz files, with no pickles.

`numpy.savez` takes names as keyword arguments, so it cannot store a tensor called `file`.
"""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Mapping
from tokenize import TokenError
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.format import read_array, write_array

from ..dialects.core.types.dtypes import DType
from ..driver.atomic import atomic_write
from ..errors import BrazeError

if TYPE_CHECKING:
    from ..dialects.core.types.literal import Array

# The format has no name for bfloat16, which numpy stores as two opaque bytes.
_STORED_BF16 = np.dtype("V2")

_DAMAGE = (zipfile.BadZipFile, zlib.error, TokenError, ValueError, EOFError, RuntimeError)


def read_arrays(filename: str) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(filename) as archive:
            return {name.removesuffix(".npy"): _read(archive, name) for name in archive.namelist()}
    except OSError as error:
        raise BrazeError(f"{filename}: cannot read the file: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise BrazeError(f"{filename}: expected arrays as numpy.savez writes: {error}") from None


def write_arrays(filename: str, arrays: Mapping[str, Array]) -> None:
    with atomic_write(filename) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            if "\0" in name:
                raise BrazeError(f"an .npz file cannot hold the name {name!r}")
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_array(member, array, allow_pickle=False)


def _read(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(name) as member:
        array = read_array(member, allow_pickle=False)
    return array.view(DType.BF16.numpy) if array.dtype == _STORED_BF16 else array
