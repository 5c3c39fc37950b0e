"""A seeded draw for each row that depends on its key or position alone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.numbers import is_numeric, to_floats
from loan_analytics.core.values import TEXT


def draws(keys: np.ndarray, seed: int) -> np.ndarray:
    """Numbers spread evenly over [0, 1), from 64-bit keys."""
    salt = _scramble(np.array([int(seed) % 2**64], np.uint64))
    return (_scramble(_scramble(keys.astype(np.uint64)) ^ salt) >> np.uint64(11)) / 2**53


def keys_of(column: pd.Series) -> np.ndarray:
    """64-bit keys under which 1001, 1001.0 and '1001' are equal. All blanks share one key."""
    if pd.api.types.is_integer_dtype(column.dtype):
        keys = column.fillna(0).to_numpy().astype(np.uint64)
        return np.where(column.isna(), _float_keys(np.array([np.nan])), keys)
    if is_numeric(column.dtype):
        return _float_keys(to_floats(column))
    text = pa.array(column.astype(TEXT).fillna(""), pa.large_string())
    text = pc.utf8_trim_whitespace(text)
    whole = _matching(text, r"^-?\d+(\.0*)?$")
    fraction = ~whole & _matching(text, r"^-?\d*\.\d+$")
    keys = pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False)
    keys[whole] = [int(d.partition(".")[0][-100:]) % 2**64 for d in text.filter(whole).to_pylist()]
    keys[fraction] = _float_keys(np.array(text.filter(fraction).to_pylist(), dtype=float))
    keys[_matching(text, "^$")] = _float_keys(np.array([np.nan]))[0]
    return keys


def _matching(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _float_keys(values: np.ndarray) -> np.ndarray:
    whole = (np.abs(values) < 2**63) & (values == np.floor(values))
    integers = np.where(whole, values, 0).astype(np.int64).astype(np.uint64)
    return np.where(whole, integers, np.where(np.isnan(values), np.nan, values).view(np.uint64))


def _scramble(state: np.ndarray) -> np.ndarray:
    """The SplitMix64 step. Stored splits depend on it: never change it."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))
