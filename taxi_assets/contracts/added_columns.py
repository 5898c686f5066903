"""The columns that a source adds to the rows that it extracts. Bronze keeps them.

A source with a key extracts *changes*: rows that are new, or take the place of earlier ones.
"""

from enum import StrEnum

PREFIX = "_taxi_"
CHANGE = f"{PREFIX}change"  # NULL for a key's first row
# The earlier rows that it takes the place of, separated by spaces. Each is the start of its file's
# hash, a colon, and its row number there.
REPLACES = f"{PREFIX}replaces"
HASH_DIGITS = 16
MALFORMED = f"{PREFIX}malformed"  # the text of an event that holds no row
# Of an event:
PARTITION, OFFSET, EVENT, KEY = (PREFIX + name for name in ("partition", "offset", "event", "key"))
MESSAGE_KEY = f"{PREFIX}message_key"  # its Kafka key, as it came; KEY is that of its row
IS_DELETION = f"{PREFIX}is_deletion"  # which CHANGE does not show of an outdated one


class Change(StrEnum):
    UPDATE = "update"
    DELETE = "delete"  # its values are those of the row that was deleted
    OUTDATED = "outdated"  # a later row of the same extract has its key
