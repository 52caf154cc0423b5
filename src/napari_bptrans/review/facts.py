"""What is recorded of a lesion, with the field's usual values."""

import math
import numbers
import re

from napari_bptrans.errors import SettingsError
from napari_bptrans.project.lesion_table import Value

LARGEST_MM = 200
LONGEST_NOTE = 2000

CHOICES = {
    "paris": (
        *("0-Ip", "0-Isp", "0-Is", "0-IIa", "0-IIb", "0-IIc", "0-III"),
        *("0-IIa+Is", "0-Is+IIa", "0-IIa+IIc", "0-IIc+IIa", "0-Is+IIc"),
    ),
    "location": (
        *("terminal ileum", "ileocaecal valve", "caecum", "ascending", "hepatic flexure"),
        *("transverse", "splenic flexure", "descending", "sigmoid", "rectosigmoid", "rectum"),
        *("anal canal", "anastomosis"),
    ),
    "light_mode": ("white light", "NBI", "BLI", "LCI", "TXI", "RDI", "i-scan", "FICE", "dye"),
    "histology": (
        *("adenoma", "tubular adenoma", "tubulovillous adenoma", "villous adenoma"),
        *("hyperplastic", "sessile serrated lesion", "traditional serrated adenoma"),
        *("adenocarcinoma", "inflammatory", "hamartoma", "lipoma", "neuroendocrine tumour"),
        *("normal mucosa", "not retrieved", "other"),
    ),
}
FACTS = ("size_mm", *CHOICES, "note")

_SPELLINGS = {
    "cecum": "caecum",
    "ileocecal valve": "ileocaecal valve",
    "wl": "white light",
    "wle": "white light",
    "wli": "white light",
    "chromoendoscopy": "dye",
    "ta": "tubular adenoma",
    "tva": "tubulovillous adenoma",
    "ssl": "sessile serrated lesion",
    "ssa": "sessile serrated lesion",
    "tsa": "traditional serrated adenoma",
    "neuroendocrine tumor": "neuroendocrine tumour",
}


def checked_fact(name: str, value: object) -> Value:
    """The value as it is stored. None and empty text take the fact away."""
    if name not in FACTS:
        raise SettingsError(f"A lesion has no fact {name!r}. The facts are {', '.join(FACTS)}.")
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    if name == "size_mm":
        return _size(value)
    if not isinstance(value, str):
        raise SettingsError(f"{name} is {value!r}. Give text.")
    if name == "note":
        if len(value) > LONGEST_NOTE:
            raise SettingsError(f"A note has at most {LONGEST_NOTE:,} characters. Shorten it.")
        return value
    wanted = _plain(_SPELLINGS.get(value.strip().casefold(), value))
    for choice in CHOICES[name]:
        if _plain(choice) == wanted:
            return choice
    raise SettingsError(f"{name} is {value!r}. Choose one of: {', '.join(CHOICES[name])}.")


def _size(value: object) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    size = float(value) if is_number else math.nan  # type: ignore[arg-type]
    if not 0 < size <= LARGEST_MM:
        raise SettingsError(f"size_mm is {value!r}. Give a number above 0, up to {LARGEST_MM}.")
    return int(size) if size.is_integer() else size


def _plain(text: str) -> str:
    """Without case, spacing, the Paris class's "0-", or a closing "colon" or "polyp"."""
    text = re.sub(r"0\s*-\s*| (colon|polyp)$", "", text.strip().casefold())
    return re.sub(r"[\s_-]", "", text)
