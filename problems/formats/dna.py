"""One-hot DNA as tensor2tensor's ids: one for each four bases, with N for an unknown base and 0 for padding."""

from __future__ import annotations

from functools import cache
from itertools import product

from shardwright.registry import DataError
from shardwright.registry.plugin_api import Array, np

_COLUMNS = "ACTG"
_SYMBOLS = "0N" + _COLUMNS
_CHUNK = 4
_EOS, _FIRST_ID = 1, 2


def dna_chunks() -> list[str]:
    """Return every chunk of up to four bases, in order of id. The first has id 2."""
    runs = (run for length in range(1, _CHUNK + 1) for run in product(_SYMBOLS[1:], repeat=length))
    return sorted("".join(run).ljust(_CHUNK, "0") for run in runs)


def dna_ids(one_hot: Array, origin: str) -> Array:
    """Convert a one-hot array of shape (bases, 4) to ids, ending with EOS."""
    symbols = np.zeros(len(one_hot) + -len(one_hot) % _CHUNK, np.uint8)
    bases, counts = symbols[: len(one_hot)], np.zeros(len(one_hot), np.uint8)
    bases += _SYMBOLS.index("N")
    for column, is_set in enumerate((one_hot != 0).T):
        bases += is_set * np.uint8(1 + column)
        counts += is_set
    if counts.max(initial=0) > 1:
        raise DataError(f"{origin}: position {(counts > 1).argmax()} has several bases set. An unknown base has none.")
    return np.append(_ids_by_symbols()[tuple(symbols.reshape(-1, _CHUNK).T)], _EOS)


@cache
def _ids_by_symbols() -> Array:
    table = np.zeros((len(_SYMBOLS),) * _CHUNK, np.int64)
    for id_, chunk in enumerate(dna_chunks(), _FIRST_ID):
        table[tuple(map(_SYMBOLS.index, chunk))] = id_
    return table
