"""A column as categories. A value has a spelling, to show, and a key, to compare by."""

import re
import unicodedata
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from loan_analytics.core.blanks import BLANK_WORDS
from loan_analytics.core.numerals import TRUTHS, matches

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)

_NUMERAL = re.compile(r"([+-]?)(?=\.?[0-9])0*([0-9]*?)(?:\.([0-9]*?)0*)?")
_INVISIBLE = dict.fromkeys(map(ord, "\u00ad\u200b\u200e\u200f\u2060\ufeff"))
_WORDS = dict.fromkeys(BLANK_WORDS, "") | {word: str(value) for word, value in TRUTHS.items()}
# ASCII words with a digit, which need only lower case to be a key, or else their zeros trimmed.
_SIMPLE = r"^([0-9]|[A-Za-z][A-Za-z_/-]*[0-9])[A-Za-z0-9_/-]*$"


def spell(value: Any) -> str:
    """A value as it is shown: 3, 3.0 and ' 3' are all '3'."""
    if isinstance(value, float | np.floating) and value.is_integer() and abs(float(value)) < 2**53:
        return str(int(value))
    return (format(value, "f") if isinstance(value, Decimal) else str(value)).strip(" ")


def key_of(value: Any) -> str:
    """The text that all forms of one value share; empty for a blank.

    Letter case, kinds and runs of spaces, Unicode forms and idle zeros make no difference.

    >>> [key_of(value) for value in ("03", 3.0, "3.50", True, "TRUE", " Own  Home", "N/A")]
    ['3', '3', '3.5', '1', '1', 'own home', '']
    """
    if value is None or value is pd.NaT:
        return ""
    text = spell(value)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text.translate(_INVISIBLE))
        text = unicodedata.normalize("NFKC", text.casefold())
    text = " ".join(text.lower().split())
    if numeral := _NUMERAL.fullmatch(text):
        sign, whole, fraction = numeral.groups()
        digits = (whole or "0") + (f".{fraction}" if fraction else "")
        return digits if sign != "-" or digits == "0" else f"-{digits}"
    return _WORDS.get(text, text)


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError):  # lists and the like
        return pd.factorize(column.astype(object).map(str, na_action="ignore"))


def scalars(distinct: pd.Index) -> list[Any]:
    """As `tolist`, which would widen a float32 and so change its digits."""
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories.take(distinct.codes)
    if distinct.dtype.kind == "f" and distinct.dtype.itemsize < 8:
        return list(distinct.to_numpy(dtype=np.float32))
    return distinct.tolist()


def to_categories(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's index into a list of distinct spellings; -1 for a blank.

    No block can know which spelling of a value the whole table prefers, so count by spelling, and
    end with `merge_spellings`.
    """
    codes, distinct = factorize(column)
    spellings = np.array([spell(value) or None for value in scalars(distinct)], dtype=object)
    merged, names = pd.factorize(spellings)
    return np.append(merged, -1)[codes], list(names)


def to_text(column: pd.Series) -> pd.Series:
    """The values as `to_categories` spells them."""
    codes, spellings = to_categories(column)
    values = pd.array(spellings, dtype=TEXT).take(codes, allow_fill=True)
    return pd.Series(values, index=column.index, name=column.name)


def to_keys(column: pd.Series) -> pd.Series:
    """`key_of` for each row, as text, with blanks left blank. It is quick on columns of ids."""
    codes, distinct = factorize(column)
    if distinct.dtype.kind in "iu":
        keys = pa.array(distinct).cast(pa.large_string())
    else:
        spelt = distinct if distinct.dtype == TEXT else list(map(spell, scalars(distinct)))
        text = pa.array(spelt, pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        keys = pc.if_else(
            pc.ascii_is_decimal(text), pc.ascii_ltrim(text, "0"), pc.ascii_lower(text)
        )
        others = ~matches(text, _SIMPLE) | matches(keys, "^$")
        exact = [key_of(each) or None for each in text.filter(others).to_pylist()]
        keys = pc.replace_with_mask(keys, others, pa.array(exact, keys.type))
    values = pd.array(keys, dtype=TEXT).take(codes, allow_fill=True)
    return pd.Series(values, index=column.index, name=column.name)


def usual_spellings(rows: pd.Series) -> dict[str, str]:
    """From the rows with each spelling, to the commonest one of the same value; "" for blanks."""
    usual = {"": ""}
    ranked = sorted(zip(-rows.to_numpy(), rows.index, strict=True))
    return {spelling: usual.setdefault(key_of(spelling), spelling) for _, spelling in ranked}


def merge_spellings(counts: Any) -> Any:
    """Add up the lines of one value, in a Series or a frame whose first column counts the rows."""
    usual = usual_spellings(counts if counts.ndim == 1 else counts.iloc[:, 0])
    return counts.groupby(pd.Index([usual[each] for each in counts.index], dtype=TEXT)).sum()
