"""Find ids that are one to a join, such as AB1 and ab1, but two to the split."""

import pandas as pd

from loan_analytics.cluster.partitions import Rows, meta_of, tally
from loan_analytics.core.errors import listing
from loan_analytics.core.numbers import is_numeric
from loan_analytics.core.values import to_keys, to_text
from loan_analytics.split.hashing import keys_of

_MOST_SPELLINGS = 2**16


def spellings_warning(ids: Rows) -> str | None:
    """It takes a pass over ids of text. Of very many, it looks at a sample."""
    if is_numeric(meta_of(ids).dtype):
        return None
    found = tally(_spellings, ids, _sample)
    found = found[found.index.duplicated(keep=False)]
    found = found[~pd.Index(keys_of(found)).duplicated()]
    if not found.index.has_duplicates:
        return None
    example = found[found.index[found.index.duplicated()][0]]
    return (
        f"Some ids in {ids.name!r} are spelt in several ways, such as {listing(example)}. The "
        "split takes those for different ids, so one borrower can be in both the training and the "
        "test rows. Spell each id one way."
    )


def _spellings(ids: pd.Series) -> pd.Series:
    """The distinct spellings, indexed by a hash of the id that each spells."""
    distinct = ids.dropna().drop_duplicates()
    hashes = pd.util.hash_array(to_keys(distinct).fillna("").to_numpy(), categorize=False)
    return to_text(_sample([distinct.set_axis(hashes)]))


def _sample(parts: list[pd.Series]) -> pd.Series:
    """Those of the lowest hashes, so that all spellings of an id are kept or none."""
    return pd.concat(parts).drop_duplicates().sort_index(kind="stable").iloc[:_MOST_SPELLINGS]
