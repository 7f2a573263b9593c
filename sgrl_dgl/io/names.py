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
# The parts that a node plays in an edge, which say nothing of its kind.
ROLE = (
    f"{SOURCE}|{TARGET}|{ID}|(follow|send|receiv|recipient|cit|refer|parent|child|origin|call|pay"
    "|trust|rate[er]|friend|subject|object|left|right|first|second|neighbo|row|col|pre|post|ego"
    r"|alter|bait|prey|manager|employee|winner|loser|home|away|link|reply|mention)\w*|\w?\d*"
)
# Neo4j's "name:TYPE(space)", in which the roles stand for the name.
_NEO4J = re.compile(
    r"(?:.*:(START_ID|END_ID|ID|LABEL)(?:\((.+)\))?|(.*):[a-z]+(?:\[\])?)(?:\{.*\})?"
)


def plain(text: str) -> str:
    """Without case, spaces, punctuation or a type: "Node ID" is "nodeid"."""
    typed = _NEO4J.fullmatch(text)
    return re.sub(r"[\W_]+", "", (typed[1] or typed[3] if typed else text).casefold())


def is_name(text: str, pattern: str) -> bool:
    return re.fullmatch(pattern, plain(text)) is not None


def id_space(name: str | None) -> str | None:
    """The kind of node that a Neo4j header declares."""
    typed = _NEO4J.fullmatch(name or "")
    return typed[2] if typed else None


def stem(name: str) -> str:
    """What a column is named for: "movie" for "movieId", "gene" for "Gene 2"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|\d+", " ", name).casefold()
    marks = f"{SOURCE}|{TARGET}|ids?|idx|index|key|no|name|[a-z]"
    words = [word for word in re.findall(r"[^\W_]+", name) if not re.fullmatch(marks, word)]
    return "".join(words).removesuffix("id").removesuffix("s")


def is_named_as_id(name: str | None) -> bool:
    """Return whether the name is like "id", "node", "book_id" or "bookId"."""
    if name is None:
        return False
    return is_name(name, ID) or re.search(r"(?i:[\W_]id)$|[a-z]I[dD]$", name) is not None
