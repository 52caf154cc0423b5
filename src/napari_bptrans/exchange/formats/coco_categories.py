"""Which categories of a COCO file are polyps."""

import re
from collections.abc import Collection
from pathlib import Path

from napari_bptrans.errors import SourceError

_POLYP_WORDS = {
    *("polyp", "polyps", "adenoma", "adenomas", "adenomatous", "lesion", "lesions"),
    *("hyperplastic", "serrated", "neoplastic", "nonneoplastic"),
}
_DENYING_WHAT_FOLLOWS = {"no", "not", "without"}
_DENYING_THE_NEXT = {"non", "pseudo"}
_DENYING_THE_NAME = {"free", "absent", "negative", "false", "like"}


def is_polyp_category(name: str) -> bool:
    """Whether a name has a whole word for a polyp, which it does not deny."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    # A non-neoplastic polyp is a polyp.
    words = re.findall(r"[^\W\d_]+", re.sub(r"non[\W_]+neoplastic", "nonneoplastic", spaced))
    if _DENYING_THE_NAME.intersection(words):
        return False
    for before, word in zip(["", *words], words, strict=False):
        if word in _DENYING_WHAT_FOLLOWS:
            return False
        if word in _POLYP_WORDS and before not in _DENYING_THE_NEXT:
            return True
    return False


def choose_categories(
    path: Path, used: Collection[str], listed: Collection[str], wanted: Collection[str]
) -> set[str]:
    """The names to take. ``used`` are those with annotations, and ``wanted`` the user's choice."""
    if wanted:
        known = {name.casefold() for name in (*used, *listed)}
        if unknown := [name for name in wanted if name.casefold() not in known]:
            raise SourceError(
                f"{path} has no category {_quoted(unknown)}. "
                f"Give --category one of {_quoted({*used, *listed})}."
            )
        folded = {name.casefold() for name in wanted}
        return {name for name in used if name.casefold() in folded}
    taken = set(filter(is_polyp_category, used))
    if used and not taken:
        raise SourceError(
            f"{path} has annotations of {_quoted(used)}, and none of these is a word for a "
            "polyp. Name each one that outlines polyps with --category NAME."
        )
    return taken


def _quoted(names: Collection[str]) -> str:
    return ", ".join(f"'{name}'" for name in sorted(names))
