"""Which frames train and which validate. A clip or a centre is never on both sides."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from napari_bptrans.errors import SettingsError
from napari_bptrans.sources.dataset import Pair, find_pairs, find_unmasked
from napari_bptrans.splitting import fold_groups, validation_groups
from napari_bptrans.training.recipes.recipe import Recipe


@dataclass(frozen=True)
class Split:
    """Training pairs with how often each is drawn, and the held-out pairs of each dataset."""

    training: list[Pair]
    weights: list[float]
    validation: dict[str, list[Pair]]


def splits(recipe: Recipe, root: Path) -> list[Split]:
    """The recipe's one split, or one for each fold."""
    datasets = {
        part.path: (find_unmasked if part.unmasked else find_pairs)(root / part.path)
        for part in recipe.data
    }
    sizes = Counter((name, pair.group) for name, pairs in datasets.items() for pair in pairs)
    if recipe.folds > 1:
        held_out = fold_groups(sizes, recipe.folds)
        if not all(held_out):
            raise SettingsError(f"folds is {recipe.folds}; the data has {len(sizes)} subfolders.")
    else:
        held_out = [{(part.path, group) for part in recipe.data for group in part.validate}]
        if unknown := held_out[0] - sizes.keys():
            name, group = min(unknown)
            raise SettingsError(f"validate names {group}, but {root / name} has no such subfolder.")
    return [_split(recipe, datasets, sizes, groups) for groups in held_out]


def _split(
    recipe: Recipe,
    datasets: dict[str, list[Pair]],
    sizes: Counter[tuple[str, str]],
    held_out: set[tuple[str, str]],
) -> Split:
    split = Split([], [], {})
    for part in recipe.data:
        kept = []
        names = {pair.name.as_posix(): 1 for pair in datasets[part.path]}
        stills = validation_groups(names, part.validation_share)
        for pair in datasets[part.path]:
            if (part.path, pair.group) in held_out or pair.name.as_posix() in stills:
                split.validation.setdefault(part.path, []).append(pair)
            else:
                kept.append(pair)
        # A long clip repeats itself, so a subfolder counts as the square root of its length.
        weights = [sizes[part.path, pair.group] ** -0.5 for pair in kept]
        total = sum(weights)
        split.training.extend(kept)
        split.weights.extend(part.share * w / total if part.share else 1.0 for w in weights)
    if not split.training:
        raise SettingsError("Every frame is held out, so none is left to train on. Hold out fewer.")
    return split
