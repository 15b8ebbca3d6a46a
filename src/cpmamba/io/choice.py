"""Decide which of a file's arrays hold the CSI, and what their axes are. Nothing is guessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from cpmamba.io.arrays import Array, of_parts
from cpmamba.io.axes import NAMES, STANDARD, fit, parse_axes
from cpmamba.io.layouts import LAYOUTS

_LISTED = 8  # variables in a message
UNSIGNED = "unsigned I/Q has no stated zero; subtract its offset and save it signed"


@dataclass(frozen=True)
class Contents:
    """A file's arrays by name, with / between levels, and the habits of its format."""

    variables: Mapping[str, Array]
    matlab: bool = False
    standard: bool = False  # four axes with no names are the standard ones

    def find(self, name: str) -> str:
        """Return the variable that a user means."""
        for spelling in (name, name.strip("/"), name.replace(".", "/")):
            if spelling in self.variables:
                return spelling
        raise ValueError(f"it has no array {name!r}, but holds {_listing(self.variables)}")


@dataclass(frozen=True)
class Choice:
    """`parts` hold one axis for each of `names`, and are numbered as a layout's."""

    variable: str
    parts: Mapping[int, Array]
    names: tuple[str, ...]
    layout: str | None


def choose(
    contents: Contents, layout: str | None, names: tuple[str, ...] | None, variable: str | None
) -> Choice:
    variables = _narrow(contents, variable)
    if layout is None and names is None:
        layout = _recognise(contents, variables)
    known = LAYOUTS[layout] if layout else None
    names = known.names if known else names
    inner = ("sample", "user_antenna", "antenna")
    droppable: Sequence[str] = inner if contents.matlab or (known and known.matlab) else ()

    if known and (sets := known.sets(variables)):
        chosen = _one_set(sets, known.parts)
    else:
        chosen = {0: _pick(variables, names, droppable)}
    first = chosen[0]
    if names is None and (stated := contents.variables.get(f"{first}_axes")):
        names, droppable = parse_axes(str(stated.load().astype(str).item())), NAMES
    plain = variables[first].is_complex and len(variables[first].shape) == len(STANDARD)
    if names is None and contents.standard and plain:
        names = STANDARD
    if names is None:
        raise ValueError(_unnamed(first, variables[first], contents.matlab))
    parts = {part: _check(name, variables[name], names, droppable) for part, name in chosen.items()}
    return Choice(first, parts, names, layout)


def _narrow(contents: Contents, variable: str | None) -> Mapping[str, Array]:
    """Keep what `variable` asks for: a name, a pattern, or the names of two parts."""
    variables = contents.variables
    if variable is None:
        return variables
    if variable not in variables and variable.count(",") == 1:
        real, imaginary = (variables[contents.find(name.strip())] for name in variable.split(","))
        if real.shape != imaginary.shape or not (_is_real(real) and _is_real(imaginary)):
            raise ValueError(f"{variable} must be two real arrays of one shape")
        if "u" in (real.dtype.kind, imaginary.dtype.kind):
            raise ValueError(UNSIGNED)
        return {variable: of_parts(real, imaginary)}
    matches = [name for name in variables if fnmatchcase(name, variable)]
    return {name: variables[name] for name in matches or [contents.find(variable)]}


def _recognise(contents: Contents, variables: Mapping[str, Array]) -> str | None:
    if "csi" in variables:
        return None
    for name, layout in LAYOUTS.items():
        for found in layout.sets(variables).values():
            array = variables[found[min(found)]]
            count, full = len(array.shape), len(layout.names)
            dropped = layout.matlab and contents.matlab and len(STANDARD) < count < full
            plain = contents.standard and count == len(STANDARD) and len(found) == 1
            if array.is_complex and (count == full or dropped) and not plain:
                return name
    return None


def _one_set(sets: Mapping[str, dict[int, str]], parts: Sequence[str]) -> dict[int, str]:
    if len(sets) > 1:
        patterns = (f"*{ending}" if ending else "?" * len(parts[0]) for ending in sets)
        options = " or ".join(f'--variable "{pattern}"' for pattern in patterns)
        raise ValueError(f"it holds {len(sets)} data sets; add {options}")
    (found,) = sets.values()
    if len(found) == 1:
        return {0: found[min(found)]}
    if lacking := [parts[part] for part in (0, 1) if part not in found]:
        raise ValueError(
            f"{lacking[0]} is missing, so the other parts cannot be joined; "
            f"add --variable {found[min(found)]} to read that alone"
        )
    return found


def _pick(
    variables: Mapping[str, Array], names: tuple[str, ...] | None, droppable: Sequence[str]
) -> str:
    if "csi" in variables:
        return "csi"
    numeric = [name for name, array in variables.items() if array.is_complex or _is_real(array)]
    paired = names is not None and "complex" in names
    likely = [name for name in numeric if variables[name].is_complex != paired] or numeric
    if len(likely) > 1:
        likely = [
            name for name in likely if variables[name].size > max((*variables[name].shape, 1))
        ]
    if len(likely) > 1 and names:
        likely = [name for name in likely if fit(variables[name], names, droppable)]
    if len(likely) == 1:
        return likely[0]
    if not numeric:
        raise ValueError("it holds no numeric array; cell arrays and objects are not read")
    largest = max(likely or numeric, key=lambda name: variables[name].size)
    raise ValueError(
        f"it holds {_listing({name: variables[name] for name in likely or numeric})}; "
        f"say which is the CSI, such as with --variable {largest}"
    )


def _check(name: str, array: Array, names: tuple[str, ...], droppable: Sequence[str]) -> Array:
    if not array.size:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")
    if "complex" in names and not _is_real(array):
        raise ValueError(f"{name} must hold real numbers to have an axis named complex")
    if "complex" not in names and not array.is_complex:
        raise ValueError(_not_complex(name, array))
    if (array.dtype[0] if array.dtype.names else array.dtype).kind == "u":
        raise ValueError(UNSIGNED)
    if (fitted := fit(array, names, droppable)) is None:
        raise ValueError(
            f"{name} has the {len(array.shape)} axes {array.shape}, "
            f'which are not the {len(names)} of "{" ".join(names)}"'
        )
    return fitted


def _unnamed(name: str, array: Array, matlab: bool) -> str:
    """Say why an array needs `axes`, with an option of the right form."""
    if not array.is_complex and not (_is_real(array) and 2 in array.shape):
        return _not_complex(name, array)
    if array.size == max((*array.shape, 1)):
        return (
            f"{name} is only a vector of {array.size} values, and CSI has the axes "
            f'{" ".join(STANDARD)}; if they are frames of one tone, add --axes "time"'
        )
    count = len(array.shape) - (not array.is_complex)
    example = [*["sample"] * (count - 3), *["time", "antenna"][: count - 1], "subcarrier"]
    if not array.is_complex:
        example.insert(count - array.shape[::-1].index(2), "complex")
    layouts = [
        key
        for key, layout in LAYOUTS.items()
        if array.is_complex
        and (count == len(layout.names) or (matlab and fit(array, layout.names, ["antenna"])))
    ]
    return (
        f"the axes of {name}, {'complex' if array.is_complex else 'real'} with shape "
        f'{array.shape}, are ambiguous; add --axes "{" ".join(example)}" with the names in the '
        "file's order" + (f", or --layout {' or '.join(layouts)}" if layouts else "")
    )


def _not_complex(name: str, array: Array) -> str:
    return (
        f"CSI must be complex, but {name} holds {array.dtype} of shape {array.shape}; name an "
        "axis of real and imaginary parts complex in --axes, or give two arrays as --variable RE,IM"
    )


def _is_real(array: Array) -> bool:
    return array.dtype.kind in "iuf"


def _listing(variables: Mapping[str, Array]) -> str:
    entries = [f"{name} {array.shape}" for name, array in variables.items()]
    more = f" and {len(entries) - _LISTED} more" if len(entries) > _LISTED else ""
    return ", ".join(entries[:_LISTED]) + more or "no arrays"
