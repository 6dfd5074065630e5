"""Numbers as people write them, and which decimal mark a column uses."""

from decimal import Decimal

import polars as pl

from dropscore.checking.doubt import Undecided, ambiguous, convert_each

_SPACED = r"^[+-]?[1-9]\d{0,2}(?:[ '’\u{a0}\u{202f}\u{2009}]\d{3})+(?:[.,]\d+)?$"
_SPACES = r"[ '’\u{a0}\u{202f}\u{2009}]"


def _grouped(mark: str) -> str:
    # In threes, or as in India: 12,34,567.
    return rf"(?:[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+|[1-9]\d?(?:[{mark}]\d\d)+[{mark}]\d{{3}})"


def _with_thousands(mark: str, decimal: str) -> str:
    return rf"^[+-]?{_grouped(mark)}(?:[{decimal}]\d*)?$"


def _with_decimals(mark: str) -> str:
    return rf"^[+-]?(?:\d+(?:{_SPACES}\d{{3}})*)?[{mark}]\d+(?:[eE][+-]?\d+)?$"


def _either(mark: str) -> str:
    return rf"^[+-]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$"


# Such as 1.000, which is a whole number whichever mark the point is.
_WHOLE_EITHER_WAY = r"^[+-]?[1-9]\d{0,2}\.000$"
_OTHER = {".": ",", ",": "."}


def read_numbers(text: pl.Series, whole: bool, decimal: str | None, literal: bool) -> pl.Series:
    """Null where there is no number. Raises Undecided if `decimal` is needed and not given."""
    dtype = pl.Int64 if whole else pl.Float64
    if decimal == "," and not literal:
        text = _without_marks(_tidied(text), decimal)
    numbers = text.cast(dtype, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    places = (numbers.is_null() & text.is_not_null()).arg_true()
    rest = _tidied(text.gather(places))
    if not literal and decimal is None:
        marked = [_with_decimals(","), _with_thousands(",", "."), *([_WHOLE_EITHER_WAY] if whole else [])]
        dotted = rest.str.contains(_with_thousands(".", ",")) & ~rest.str.contains(_either("."))
        if (rest.str.contains("|".join(marked)) | dotted).any():
            raise Undecided
    if not literal and decimal != ",":
        rest = _without_marks(rest, ".")
    return numbers.scatter(places, _whole_numbers(rest) if whole else rest.cast(dtype, strict=False))


def _tidied(text: pl.Series) -> pl.Series:
    return text.str.strip_chars().str.replace("−", "-", literal=True)


def _without_marks(text: pl.Series, decimal: str) -> pl.Series:
    thousands = _OTHER[decimal]
    marked = text.str.contains(rf"[{thousands}]|{_SPACES}")
    if marked.any():
        places = marked.arg_true()
        cell = pl.first()
        bare = (
            pl.when(cell.str.contains(_with_thousands(thousands, decimal)))
            .then(cell.str.replace_all(thousands, "", literal=True))
            .when(cell.str.contains(_SPACED) & ~cell.str.contains(thousands, literal=True))
            .then(cell.str.replace_all(_SPACES, ""))
        )
        text = text.scatter(places, text.gather(places).to_frame().select(bare).to_series())
    return text if decimal == "." else text.str.replace(",", ".", literal=True)


def _whole_numbers(text: pl.Series) -> pl.Series:
    # Never through a double, which would round 9007199254740993.0.
    numbers = text.str.replace(r"^([+-]?\d+)\.0*$", "${1}").cast(pl.Int64, strict=False)
    places = text.str.contains(r"^[+-]?[0-9]{1,30}(?:\.[0-9]{0,30})?[eE][+-]?[0-9]{1,2}$").arg_true()
    if places.is_empty():
        return numbers
    return numbers.scatter(places, convert_each(text.gather(places), _expanded, pl.Int64()))


def _expanded(text: str) -> int | None:
    number = Decimal(text)
    return int(number) if number == int(number) and -(2**63) <= number < 2**63 else None


def number_signs(text: pl.Series, whole: bool) -> dict[str, str]:
    """An example of each use that a column makes of the point and the comma."""
    text = _tidied(text)
    signs = {}
    for mark, other in _OTHER.items():
        marked = text.filter(text.str.contains(mark, literal=True))
        if marked.is_empty():
            continue
        either = marked.str.contains(_either(mark))
        found = {
            f"either {mark}": either,
            f"decimal {mark}": ~either & marked.str.contains(_with_decimals(mark)),
            f"thousands {mark}": ~either & marked.str.contains(_with_thousands(mark, other)),
            **({"round": marked.str.contains(_WHOLE_EITHER_WAY)} if whole and mark == "." else {}),
        }
        signs |= {sign: marked.filter(fits)[0] for sign, fits in found.items() if fits.any()}
    return signs


def uses_decimal_comma(signs: dict[str, str]) -> str | None:
    """A value that shows it."""
    return signs.get("decimal ,") or signs.get("thousands .")


def decimal_mark(column: str, signs: dict[str, str], comma_elsewhere: str | None) -> str:
    """A value such as 1,234 is read only if another in its column shows what the mark is for."""
    comma, point = uses_decimal_comma(signs), signs.get("decimal .") or signs.get("thousands ,")
    doubts = [
        (comma and point, comma, point),
        (comma and "thousands ." not in signs, signs.get("either ."), comma),
        (not comma and "thousands ," not in signs, signs.get("either ,"), point),
        (not comma and not point and comma_elsewhere, signs.get("either ."), comma_elsewhere),
        (not comma and not point, signs.get("round"), None),
    ]
    for applies, value, beside in doubts:
        if applies and value:
            raise ambiguous(
                f"Column {column!r} has numbers in which a point or a comma could mark either decimals or "
                'thousands. Set `source.decimal` to "." or ",".',
                value,
                beside,
            )
    return "," if comma else "."
