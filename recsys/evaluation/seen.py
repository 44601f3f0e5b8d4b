"""Keeping what continued weights have learned from out of the rows that judge them."""

import numpy as np

from recsys.data.split import Split, event_hashes


def following(split: Split, before: Split) -> Split:
    """`split`, but no event is held out further than it was `before`, in data of other codes.

    As a user's rows come and go, a split moves some from training to validation or test, where a
    model that continues would know the answers.
    """
    old, new = (event_hashes(one.data, 0) for one in (before, split))
    order = np.lexsort((before.parts, old))
    at = order[np.minimum(np.searchsorted(old[order], new), len(old) - 1)]
    # Rows that are held out by chance stay so, or the held-out share would dwindle.
    kept = (
        before.parts[at] if split.method == "random" else np.minimum(before.parts[at], split.parts)
    )
    return Split(split.data, split.method, np.where(old[at] == new, kept, split.parts))
