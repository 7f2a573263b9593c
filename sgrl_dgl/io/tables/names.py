"""The column names that are understood without a flag, as patterns for `table.is_name`."""

_SUFFIX = "(node|vertex)?(id|idx|index|name)?"
SOURCE = f"(source|src|from|start|head|citing){_SUFFIX}|(node|id|vertex|user)(id)?(1|a)"
TARGET = (
    f"(target|tgt|dst|dest|destination|to|end|tail|cited){_SUFFIX}|(node|id|vertex|user)(id)?(2|b)"
)
WEIGHT = "(edge)?weights?"
ID = "(node|vertex)?(id|idx|index|name)|node|vertex"
LABEL = "(node|class)?labels?|class|target|category"
FEATURE = "(feature|feat|attribute|word|term|token)(id|idx|index|name)?"
VALUE = "value|val|count|weight|score|tfidf"
UNNAMED = r"|unnamed\d+"  # pandas' index, as written and as read back.
ANY = "|".join([SOURCE, TARGET, WEIGHT, ID, LABEL, FEATURE, VALUE])
