"""One number as people and spreadsheets write it, such as "$1,200.50", "(30)" or "12,5 %"."""

import math
import re
from typing import NamedTuple

DASHES = ("-", "\u2013", "\u2014")
PERCENT = "%"

_CURRENCY_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|BRL|MXN|ARS|CLP|COP|ZAR|NGN|RUB|UAH"
    "|TRY|PLN|CZK|HUF|RON|SEK|NOK|DKK|ILS|AED|SAR|THB|IDR|MYR|PHP|VND|TWD|BTC"
)
_CURRENCY = re.compile(rf"[A-Z]{{0,2}}\$|[€£¥₹₩₽₺₪₫₱₦฿円元]|{_CURRENCY_CODES}|kr\.?|zł|Kč|Rs\.?")
_SCALE = re.compile(r"(?<=\d) ?(k|m|bn?)$", re.IGNORECASE)  # As in "$1.2M".
_EXPONENT_OF_SCALE = {"k": 3, "m": 6, "b": 9, "bn": 9}
_PLAIN_SIGNS = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")


def _digits_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    """Return the pattern of digits that are ungrouped, in threes, or grouped as in India."""
    in_threes = rf"[1-9]\d{{0,2}}(?P<mark>[{group_mark}' ])\d{{3}}((?P=mark)\d{{3}})*"
    in_lakhs = rf"[1-9]\d?([{group_mark}]\d\d)+[{group_mark}]\d{{3}}"
    whole = rf"(?P<whole>\d*|{in_threes}|{in_lakhs})"
    return re.compile(rf"{whole}([{decimal_mark}](?P<fraction>\d+))?", re.ASCII)


_WITH_DECIMAL_POINT = _digits_pattern(".", ",")
_WITH_DECIMAL_COMMA = _digits_pattern(",", ".")


class Amount(NamedTuple):
    """A cell's value with either decimal mark. It is NaN with a mark that doesn't fit the cell."""

    with_point: float
    with_comma: float
    unit: str  # A currency, the percent sign, or "".

    @property
    def is_money(self) -> bool:
        """Whether the unit is a currency."""
        return self.unit not in ("", PERCENT)


def parse_amount(cell: str) -> Amount | None:
    """Return the amount in a cell, or None if it holds anything else. 12% is 0.12."""
    text, unit = _split_off_unit(cell.translate(_PLAIN_SIGNS))
    if unit and text in DASHES:  # The accounting format writes zero as "$ -".
        return Amount(0.0, 0.0, unit)
    text, sign = _split_off_sign(text)
    exponent = -2 if unit == PERCENT else 0
    scale = _SCALE.search(text)
    if scale and unit not in ("", PERCENT):
        text = text[: scale.start()]
        exponent = _EXPONENT_OF_SCALE[scale[1].lower()]

    with_point = _parse_digits(text, _WITH_DECIMAL_POINT, exponent)
    with_comma = _parse_digits(text, _WITH_DECIMAL_COMMA, exponent)
    if math.isnan(with_point) and math.isnan(with_comma):
        return None
    return Amount(sign * with_point, sign * with_comma, unit)


def _split_off_unit(text: str) -> tuple[str, str]:
    """Return the text without a unit that stands before or after all its digits, and that unit."""
    if text.rstrip(")").endswith(PERCENT):
        return text.replace(PERCENT, "", 1).strip(), PERCENT
    currency = _CURRENCY.search(text)
    if currency is None:
        return text, ""
    before = text[: currency.start()].strip()
    after = text[currency.end() :].strip()
    if any(map(str.isdigit, before)) and any(map(str.isdigit, after)):
        return text, ""
    return before + after, currency.group()


def _split_off_sign(text: str) -> tuple[str, int]:
    """Return the text without its sign, and 1 or -1. Accounts write -5 as "(5)" or "5-"."""
    if text.startswith("(") and text.endswith(")"):
        return text[1:-1].strip(), -1
    if text.startswith("-"):
        return text[1:].strip(), -1
    if text.endswith("-"):
        return text[:-1], -1
    return text.removeprefix("+"), 1


def _parse_digits(text: str, pattern: re.Pattern[str], exponent: int) -> float:
    """Return the digits' value times ten to the exponent, or NaN if they don't fit the pattern."""
    match = pattern.fullmatch(text)
    if not text or match is None:
        return math.nan
    whole = "".join(filter(str.isdigit, match["whole"]))
    return float(f"{whole}.{match['fraction'] or 0}e{exponent}")
