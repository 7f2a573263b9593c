"""The column names that are understood without a flag, as patterns for `is_name`."""

import re

_SUFFIX = "(node|vertex)?(id|idx|index|name)?"
_NUMBERED = "(node|id|vertex|user)(id)?"
SOURCE = f"(source|src|from|start|head|citing){_SUFFIX}|{_NUMBERED}(1|a)"
TARGET = f"(target|tgt|dst|dest|destination|to|end|tail|cited){_SUFFIX}|{_NUMBERED}(2|b)"
WEIGHT = "(edge)?weights?"
ID = "(node|vertex)?(id|idx|index|name)|node|vertex"
LABEL = "(node|class)?labels?|class|target|category"
FEATURE = "(feature|feat|attribute|word|term|token)(id|idx|index|name)?"
VALUE = "value|val|count|weight|score|tfidf"
UNNAMED = r"|unnamed\d+"  # pandas' index, as written and as read back.
ANY = "|".join([SOURCE, TARGET, WEIGHT, ID, LABEL, FEATURE, VALUE])
# The roles that a node plays in an edge, which say nothing of its kind.
ROLE = (
    f"{SOURCE}|{TARGET}|{ID}|(follow|send|receiv|recipient|cit|refer|parent|child|origin|call|pay"
    "|trust|rate[er]|friend|subject|object|left|right|first|second|neighbo|row|col|pre|post|ego"
    r"|alter|bait|prey|manager|employee|winner|loser|home|away|link|reply|mention)\w*|\w?\d*"
)

# Neo4j's headers: "name:START_ID(space)", whose role stands for the name, or "name:type".
_NEO4J = re.compile(
    r"(?:.*:(?P<role>(?i:START_ID|END_ID|ID|LABEL))(?:\((?P<space>.+)\))?"
    r"|(?P<name>.*):[a-z]+(?:\[\])?)"
    r"(?:\{.*\})?"
)
_PUNCTUATION = re.compile(r"[\W_]+")
_WORD = re.compile(r"[^\W_]+")
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|\d+")  # In camel case, or at a number.
_FILLER_WORD = re.compile(f"{SOURCE}|{TARGET}|ids?|idx|index|key|no|name|[a-z]")
_ID_SUFFIX = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")


def plain(text: str) -> str:
    """Return a name without case, spaces, punctuation or Neo4j's type: "Node ID" is "nodeid"."""
    neo4j = _NEO4J.fullmatch(text)
    if neo4j:
        text = neo4j["role"] or neo4j["name"]
    return _PUNCTUATION.sub("", text.casefold())


def is_name(text: str, pattern: str) -> bool:
    """Return whether the plain form of the name fits the pattern."""
    return re.fullmatch(pattern, plain(text)) is not None


def id_space(name: str | None) -> str | None:
    """Return the kind of node that a Neo4j header declares, or None."""
    neo4j = _NEO4J.fullmatch(name or "")
    return neo4j["space"] if neo4j else None


def stem(name: str) -> str:
    """Return what a column is named for: "movie" for "movieId", "gene" for "Gene 2"."""
    typed = _NEO4J.fullmatch(name)
    if typed and typed["name"]:
        name = typed["name"]
    words = _WORD.findall(_WORD_BREAK.sub(" ", name).casefold())
    nouns = [word for word in words if not _FILLER_WORD.fullmatch(word)]
    return "".join(nouns).removesuffix("id").removesuffix("s")


def has_id_suffix(name: str | None) -> bool:
    """Return whether the name ends as "book_id" and "bookId" do."""
    return _ID_SUFFIX.search(name or "") is not None


def is_named_as_id(name: str | None) -> bool:
    """Return whether the name is like "id", "node", "book_id" or "bookId"."""
    if name is None:
        return False
    return is_name(name, ID) or has_id_suffix(name)
