"""Frozen settings that check themselves, and errors that fit on one line."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from numbers import Integral
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError


def unknown_name(kind: str, name: object, known: Iterable[str]) -> ValueError:
    """Return the error for a name that is not among `known`, with the nearest match."""
    names = list(known)
    nearest = get_close_matches(str(name), names, n=1)
    hint = f" (did you mean {nearest[0]!r}?)" if nearest else ""
    return ValueError(f"unknown {kind} {name!r}{hint}; choose from {', '.join(names)}")


class Settings(BaseModel):
    """Base of every configuration. A bad key or value raises a one-line `ValueError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **fields: Any) -> None:
        known = type(self).model_fields
        for key in fields:
            if key not in known:
                raise unknown_name("setting", key, known)
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            if first["loc"] and first["type"] == "missing":
                cause = f"{first['loc'][0]} is missing"
            elif first["loc"] and first["type"] != "value_error":
                cause = f"{first['loc'][0]} = {first['input']!r}: {cause[0].lower()}{cause[1:]}"
            raise ValueError(cause) from None

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})


def check_seed(seed: Any) -> int:
    """Return a user's seed as a plain integer."""
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 1 << 63:
        raise ValueError(f"seed must be a whole number from 0 to 2**63 - 1, not {seed!r}")
    return int(seed)


def check_version(stored: int, newest: int) -> None:
    """Refuse a stored format that is newer than this release."""
    if stored > newest:
        raise ValueError(f"its format version {stored} is newer than {newest}; upgrade cpmamba")


def first_difference(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Describe the first setting that differs between two JSON trees."""
    for key in {**now, **earlier}:
        before, value = earlier.get(key), now.get(key)
        if isinstance(value, Mapping) and isinstance(before, Mapping):
            if inner := first_difference(before, value):
                return f"{key}.{inner}"
        elif before != value:
            return f"{key} is {before!r}, not {value!r}"
    return None
