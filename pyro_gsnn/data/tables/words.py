"""The names that people give to columns, as ``name_key`` spells them, likeliest first."""

import re

ID = ("id", "nodeid", "node", "vertexid", "vertex", "nodeidx", "nodename", "nodes", "ids")
LABEL = ("label", "class", "labels", "classlabel", "nodelabel", "classname", "target", "y")
SPLIT = ("split", "set", "subset", "partition", "role", "mask")
WEIGHT = ("weight", "weights", "edgeweight", "w", "wt", "strength", "similarity", "count", "value", "score")
EDGE_TYPE = ("type", "edgetype", "relation", "relationship", "reltype", "etype", "kind", "label")
YES = ("1", "1.0", "true", "yes", "t", "y")
NO = ("0", "0.0", "false", "no", "f", "n")
UNLABELLED = ("unlabelled", "unlabeled")
END_SUFFIXES = ("", "id", "node", "nodeid")
ROW_NUMBER = ("id", "edgeid", "edge", "linkid", "index", "idx", "row", "no", "#")
ENDS = (
    ("source", "target"),
    ("source", "destination"),
    ("src", "dst"),
    ("src", "dest"),
    ("src", "tgt"),
    ("from", "to"),
    ("origin", "destination"),
    ("sender", "receiver"),
    ("sender", "recipient"),
    ("start", "end"),
    ("head", "tail"),
    ("citing", "cited"),
)
# In a column's name, these say that it holds ids of its own table.
OWN_KIND = frozenset(
    {"parent", "manager", "mgr", "boss", "supervisor", "reports", "mentor", "referrer", "referred", "invited"}
    | {"inviter", "spouse", "father", "mother", "friend", "reply", "previous", "predecessor", "successor"}
)
# Words of one letter are left out: they are as likely to be ids or labels.
HEADER = frozenset(
    {word for word in (*ID, *LABEL, *WEIGHT[:3], *(end for pair in ENDS for end in pair)) if len(word) > 1}
    | {"name", "split", "category", "features", "fromnodeid", "tonodeid"}
)

_ID_LIKE = re.compile(r"(?:^|[\s_.-])(?i:id|uuid|guid|key)$|[a-z](?:Id|ID)$")
_SERIAL_LIKE = re.compile(r"(?:^|[\s_.-])(?:no\.?|nr|num|number|index|idx|serial|row)$", re.IGNORECASE)
_CODE_LIKE = re.compile(
    r"(?:^|[\s_.-]|(?<=[a-z])(?=[A-Z]))(?i:(?:zip|post|postal)code|zip|postal|plz|fips|code)[\s_]?\d?$"
)
_TIME_LIKE = re.compile(
    r"(?:^|[\s_.-])(?i:date|datetime|timestamp|timestep|year|ts|at|epoch)$|^(?i:date|timestamp)[\s_.-]"
    r"|[a-z](?:Date|At|Timestamp)$|^(?i:t|time|time[\s_.-]step|step|day|week|month|when|since|created)$"
)


def names_a_time(name: str) -> bool:
    """Whether even plain numbers under this name say when, and not how long or how much."""
    return bool(_TIME_LIKE.search(name))


def names_an_id(name: str) -> bool:
    return bool(_ID_LIKE.search(name))


def names_a_serial(name: str) -> bool:
    """Whether whole numbers under this name, all different, would be ids."""
    return names_an_id(name) or bool(_SERIAL_LIKE.search(name))


def names_a_code(name: str) -> bool:
    """Whether numbers under this name stand for things, not amounts."""
    return names_an_id(name) or bool(_CODE_LIKE.search(name))
