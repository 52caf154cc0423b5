"""Recipe files: the TOML that says which model to train, on what, and how."""

import dataclasses
import difflib
import tomllib
import typing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_bptrans.errors import SettingsError
from napari_bptrans.model.config import ModelConfig
from napari_bptrans.training.settings import Augmentation, TrainSettings, require

MAX_BYTES = 1_000_000


@dataclass(frozen=True, kw_only=True)
class DataPart:
    """One dataset of a recipe.

    Attributes
    ----------
    path
        The dataset's folder, inside the recipe's ``data_root``.
    share
        Its share of the frames drawn, against the other parts' shares. 0 draws all frames alike.
    validate
        Subfolders (clips or centres) that are held out, and scored at the end.
    validation_share
        For a folder of unrelated stills: the share of them that is held out.
    unmasked
        The images have no masks, and each shows a polyp. Without a teacher, they teach only that.
    """

    path: str
    share: float = 0.0
    validate: tuple[str, ...] = ()
    validation_share: float = 0.0
    unmasked: bool = False

    def __post_init__(self) -> None:
        require("share", self.share, 0, 1e6)
        require("validation_share", self.validation_share, 0, 0.9)
        if self.unmasked and (self.validate or self.validation_share):
            raise SettingsError(f"{self.path} has no masks to validate on. Hold none of it out.")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A whole training run.

    Attributes
    ----------
    pretrained
        The encoder's first weights: a hub repository, a ``.safetensors`` file, or "" for random.
    start, anchor, partner
        A model of the same shape to go on from, one to average the trained weights with, and one
        to store inside the result. Each is a bundled model, or a path from the output folder.
    teacher
        A model to distil, named the same way. It also draws masks for unmasked frames.
    data_root
        The folder of the datasets, from the recipe's own folder.
    folds
        Above 1, cross-validate by subfolder: train this many models, each with a part held out.
    """

    data: tuple[DataPart, ...]
    pretrained: str
    start: str = ""
    anchor: str = ""
    partner: str = ""
    teacher: str = ""
    data_root: str = "."
    folds: int = 1
    model: ModelConfig = field(default_factory=ModelConfig)
    train: TrainSettings = field(default_factory=TrainSettings)
    augment: Augmentation = field(default_factory=Augmentation)

    def __post_init__(self) -> None:
        require("The number of [[data]] tables", len(self.data), 1, 1000)
        require("folds", self.folds, 1, 100)
        if len({part.share > 0 for part in self.data}) > 1:
            raise SettingsError("Give every [[data]] table a share, or none of them.")
        if self.anchor and not self.start:
            raise SettingsError("anchor needs a start that is it, or was trained from it.")
        if self.teacher and self.model.prompts:
            raise SettingsError("A refiner outlines one polyp, so it has no teacher. Remove it.")
        if self.model.partner and not self.start:
            raise SettingsError("model.partner has no weights. Remove it, or set start.")
        if self.folds > 1 and any(part.validate for part in self.data):
            raise SettingsError("With folds, the held-out part is chosen for you; remove validate.")


def read_recipe(path: Path, **defaults: object) -> Recipe:
    """``defaults`` stand in for keys that the file, a base for others perhaps, leaves out."""
    table = defaults | _read_table(path, heirs=())
    try:
        return _convert(Recipe, table, "")
    except SettingsError as error:
        raise SettingsError(f"{path}: {error}") from error


def _read_table(path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    """A recipe's keys, laid over those of the recipe that it inherits from."""
    if path.resolve() in heirs:
        raise SettingsError(f"{path} inherits from itself. Remove one inherit.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a recipe.")
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise SettingsError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{path} is not valid TOML: {error}. Correct that line.") from error
    if "inherit" not in table:
        return table
    parent = Path(str(table.pop("inherit")))
    inherited = _read_table(path.parent / parent, (*heirs, path.resolve()))
    if isinstance(root := inherited.get("data_root"), str):
        inherited["data_root"] = (parent.parent / root).as_posix()
    return _overlay(inherited, table)


def _overlay(old: Any, new: Any) -> Any:
    """Tables merge by key. A list replaces the old one, but its tables merge by their path."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _overlay(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list) and all(type(x) is dict for x in old + new):
        earlier = {str(part.get("path")): part for part in old}
        return [earlier.get(str(part.get("path")), {}) | part for part in new]
    return new


def _convert(kind: Any, value: Any, key: str) -> Any:
    """A TOML value as the annotated type, or an error that names its key."""
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _from_table(kind, value, f"{key}." if key else "")
    if typing.get_origin(kind) is tuple and isinstance(value, list):
        item, *rest = typing.get_args(kind)
        if rest != [...] and len(value) != len(rest) + 1:
            raise SettingsError(f"{key} needs {len(rest) + 1} values, and has {len(value)}.")
        return tuple(_convert(item, each, key) for each in value)
    if type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    names = {int: "a whole number", float: "a number", bool: "true or false", str: "quoted text"}
    wanted = names.get(kind, "a table" if dataclasses.is_dataclass(kind) else "a list")
    raise SettingsError(f"{key} must be {wanted}, not {value!r}.")


def _from_table(kind: Any, table: dict[str, Any], prefix: str) -> Any:
    fields = {each.name: each for each in dataclasses.fields(kind)}
    if unknown := [key for key in table if key not in fields]:
        key = unknown[0]
        near = difflib.get_close_matches(key, fields, n=1)
        advice = f"Did you mean {near[0]}?" if near else f"The keys are {', '.join(fields)}."
        raise SettingsError(f"There is no key {prefix}{key}. {advice}")
    for key, each in fields.items():
        if key not in table and each.default is each.default_factory is dataclasses.MISSING:
            raise SettingsError(f"The key {prefix}{key} is missing. Add it.")
    return kind(**{k: _convert(fields[k].type, value, prefix + k) for k, value in table.items()})
