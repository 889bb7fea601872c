"""Finds text that would make other levels than its owner means."""

import re
import unicodedata
from collections import Counter
from itertools import zip_longest

from lmfast._core.types import Array, Data
from lmfast._data.arrays import is_real

_WHOLE = re.compile(r"[+-]?[0-9]+")

# Digits in groups or not, with a decimal point or comma, once signs and units are stripped.
_NUMBER = re.compile(r"(\d{1,3}(,\d\d)*([,.'’ ]\d{3})+|\d*)([.,]\d*)?(?<![^\d.])([eE][+-]?\d+)?")
_AROUND_A_NUMBER = " +-−%()"

# Currencies in letters. Codes that also head labels, as in "TOP 10" or "PHP 8.1", are left out.
_CODES = (
    "AED|ARS|AUD|BRL|CAD|CHF|CLP|CNY|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KRW|MXN|MYR|"
    "NGN|NOK|NZD|PKR|PLN|RMB|RON|RUB|SEK|SGD|THB|TWD|UAH|USD|VND|ZAR"
)
_SHORT = (
    r"(?:[kK]r|Rs|Rp|S?Fr|zł|Kč|lei|руб|грн)(?:\.(?!\d)|\.(?=\d+[.,]))?|(?i:euros?|dollars?)|円|元"
)
_CURRENCY = re.compile(rf"(?<![^\W\d])(?:[A-Z]{{1,3}}[$£¥]|{_CODES}|{_SHORT})(?![^\W\d])")

# What files write where a value is missing. It speaks neither for numbers nor for text.
_PLACEHOLDER = re.compile(r"\W*|#?n/?a|nan|null", re.IGNORECASE)

_MEANT = "or, if the levels are meant, give it a categorical dtype"


def reads_as_number(text: str) -> bool:
    plain = _CURRENCY.sub("", unicodedata.normalize("NFKC", text), count=1)
    bare = "".join(c for c in plain if unicodedata.category(c) != "Sc").strip(_AROUND_A_NUMBER)
    return any(map(str.isdigit, bare)) and _NUMBER.fullmatch(bare) is not None


def require_no_numbers_as_text(name: str, levels: Array, counts: Array) -> None:
    """Refuses text of which most rows read as numbers, unless all are plain whole numbers.

    Those are codes, such as postal ones: a reader of files would have made numbers of any other.
    """
    if all(map(_WHOLE.fullmatch, levels)):
        return
    numeric = [
        (not text[:1].isalpha() or bool(_CURRENCY.match(text))) and reads_as_number(text)
        for text in levels
    ]
    if not any(numeric):
        return
    words = [
        not number and not _PLACEHOLDER.fullmatch(text.strip())
        for text, number in zip(levels, numeric, strict=True)
    ]
    if counts[numeric].sum() > counts[words].sum():
        odd = [text for text, number in zip(levels, numeric, strict=True) if not number]
        odd = odd or [text for text in levels if not _WHOLE.fullmatch(text)]
        raise ValueError(
            f"{name} is text, but most of it reads as numbers; it has {str(odd[0])!r}. Convert it "
            "to numbers (a CSV reader has options for missing values, decimal commas and "
            f"thousands) {_MEANT} or write C() around it in a formula"
        )


def require_distinct_labels(name: str, levels: Array) -> None:
    """Refuses two spellings of one label, or of one part of labels that are tuples."""
    if levels.dtype.kind in "OU":
        _require_distinct(name, levels.tolist())


def _require_distinct(name: str, labels: list[Data]) -> None:
    for parts in zip_longest(*(label for label in labels if isinstance(label, tuple))):
        _require_distinct(name, list(dict.fromkeys(parts)))
    texts = [label for label in labels if isinstance(label, str)]
    keys = list(map(str.casefold, map(str.strip, texts)))
    if not all(map(str.isascii, texts)):
        keys = [unicodedata.normalize("NFD", key) for key in keys]
    if len(set(keys)) < len(keys):
        twice = Counter(keys).most_common(1)[0][0]
        first, second, *_ = sorted(t for t, key in zip(texts, keys, strict=True) if key == twice)
        alike = unicodedata.normalize("NFD", first) == unicodedata.normalize("NFD", second)
        first, second = map(ascii if alike else repr, (first, second))
        raise ValueError(
            f"{name} has both {first} and {second}, which differ only by case, outer blanks or "
            f"Unicode form; spell them alike {_MEANT}"
        )
    if 0 < len(texts) < len(labels):
        numbers = {label: label for label in labels if is_real(type(label))}
        for text in texts:
            if (number := _parsed(text)) in numbers:
                raise ValueError(
                    f"{name} has both the number {numbers[number]} and the text {text!r}; read the "
                    f"whole column as text {_MEANT}"
                )


def _parsed(text: str) -> float | None:
    try:
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    except ValueError:
        return {"true": True, "false": False}.get(text.strip().lower())
