"""What a column's name says about its cells: a declared type, or the kind of thing it names."""

import re

# RecBole's and Neo4j's headers end in a type, as in "genres:token_seq" or "scores:float[]".
_TYPED_NAME = re.compile(
    r"(?P<name>.*):(?P<type>(token|float)(_seq)?|label|(int|long|short|byte|float|double|boolean"
    r"|string|char|(local)?date(time)?)(\[\])?)(\{.*\})?",
    re.IGNORECASE,
)
_CAMEL_CASE_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])")
_WORD = re.compile(r"[^\W\d_]+")

# These are searched for in a name's words, which are in lower case and joined by spaces.
_OWNERS = "user|item|customer|client|product|store|shop|group|parent|owner|author|category|org|dept"
CODE = re.compile(
    rf"\b(u?u?id|({_OWNERS})id|key|fk|(?<!of )code|sku|isbn|ssn|phone)$|^(id|fk) "
    r"|\b(zip|zipcode|postcode|postalcode|postal|plz|pincode|fips|naics|geoid)$"
)
SERIAL = re.compile(r"\b(no|nr|number|account|acct|serial)$")
MONEY = re.compile(
    r"\b(amount|price|cost|fee|rebate|discount|refund|sale|revenue|income|salary|wage|pay|payment"
    r"|profit|loss|tax|balance|budget|debit|credit|debt|expense|spend|turnover|bonus|total|asset"
    r"|usd|eur|gbp)(e?s)?\b"
)
QUANTITY = re.compile(
    rf"{MONEY.pattern}|\b(value|worth|cap|gdp|population|pop|count|num|sum|mean|avg|median|size"
    r"|byte|area|volume|length|distance|duration|view|follower|download|score)s?\b"
)
TIME = re.compile("time|date|created|updated")
TAGS = re.compile(r"\b(tags?|genres?|keywords|categories|topics|skills|interests|labels)$")
PROSE = re.compile(r"\b(name|title|address|description)$")


def declared_type(name: str | None) -> str | None:
    """Return the type that the name ends in, in lower case, or None."""
    typed = _TYPED_NAME.fullmatch(name or "")
    return typed["type"].lower() if typed else None


def suggests(name: str | None, pattern: re.Pattern[str]) -> bool:
    """Return whether the name's words, without any declared type, have one of these patterns."""
    if name is None:
        return False
    typed = _TYPED_NAME.fullmatch(name)
    if typed:
        name = typed["name"]
    words = _WORD.findall(_CAMEL_CASE_BREAK.sub(" ", name).casefold())
    return pattern.search(" ".join(words)) is not None
