"""What the names of tables and columns suggest. Names are compared as lower-case, singular words."""

import re
from functools import cache

Words = tuple[str, ...]

_WORD = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_IRREGULAR = {"people": "person", "children": "child", "men": "man", "women": "woman", "movies": "movie"}
_TABLE_AFFIXES = {"tbl", "tb", "dim", "fact", "fct", "stg", "raw", "table", "dataset", "data", "export"}
_ID_WORDS = {"id", "uuid", "guid", "key", "pk", "fk", "sk"}
_SERIAL_WORDS = {"code", "no", "nr", "num", "number", "ref", "sku", "isbn"}

CODES = {"status", "type", "kind", "category", "class", "level", "state", "tier", "group", "reason", "method"}
"""``status_id`` is one of a few codes, unless there is a table of that name."""
PEOPLE = {"user", "customer", "client", "member", "person", "employee", "staff", "account", "player"}
PEER_ROLES = {
    "manager",
    "supervisor",
    "boss",
    "report",
    "mentor",
    "referrer",
    "referred",
    "invited",
    "spouse",
}
"""In a table of people, these are people of the same table."""
PERSON_ROLES = PEER_ROLES | {
    *("sender", "receiver", "recipient", "buyer", "seller", "payer", "payee", "owner", "author", "creator"),
    *("follower", "followee", "followed", "friend", "assignee", "reviewer", "editor", "host", "guest", "by"),
}
TREE_ROLES = {"parent", "reply", "previous", "next"}
"""These are rows of the same table."""
END_ROLES = {
    *("from", "to", "source", "target", "src", "dst", "origin", "dest", "destination", "related"),
    *("home", "away", "winner", "loser", "citing", "cited"),
}
"""These name a row's part in a relation, and so don't say which table it is in."""
ROLES = PERSON_ROLES | TREE_ROLES | END_ROLES


def _singular(word: str) -> str:
    if word in _IRREGULAR:
        return _IRREGULAR[word]
    if word.endswith("ies"):
        return word.removesuffix("ies") + "y"
    if word.endswith(("sses", "xes", "ches", "shes", "tuses")):
        return word.removesuffix("es")
    return word if word.endswith(("ss", "tus")) else word.removesuffix("s") or word


@cache
def words(name: str) -> Words:
    """``OrderItems``, ``order_items`` and ``order item`` all give ("order", "item")."""
    return tuple(_singular(word.lower()) for word in _WORD.findall(name))


def table_words(table: str) -> Words:
    """What one row of the table is: ``dim_customers`` gives ("customer",)."""
    return tuple(word for word in words(table) if word not in _TABLE_AFFIXES) or words(table)


def subject(column: str) -> Words:
    """What a column identifies: ``user_id``, ``id_user``, ``user_2`` and ``user_b`` all give ("user",)."""
    beside = _ID_WORDS | _SERIAL_WORDS | {"a", "b"}
    return tuple(word for word in words(column) if word not in beside and not word.isdigit())


def is_id(column: str) -> bool:
    """Whether the name says that the values are ids."""
    found = words(column)
    return bool({*found[:1], *found[-1:]} & _ID_WORDS)


def is_serial(column: str) -> bool:
    """Whether it says ids, or something that may serve as one, such as ``sku`` or ``invoice_no``."""
    return is_id(column) or bool({*words(column)[-1:]} & _SERIAL_WORDS)


def same_name(one: str, other: str) -> bool:
    """Whether two names differ only in case, punctuation and plurals."""
    return "".join(words(one)) == "".join(words(other))


def names_table(column: str, table: str) -> bool:
    """Whether a column is named after the table, as ``customer``, ``CustomerID`` and ``customerid`` are."""
    thing = "".join(table_words(table))
    return thing in ("".join(subject(column)), "".join(words(column)).removesuffix("id"))


def hints_at_table(column: str, table: str) -> bool:
    """Whether it names the table in part, as ``billing_address_id`` and ``cust_id`` do."""
    ours, theirs = subject(column), table_words(table)
    if not (ours and theirs and is_serial(column)):
        return ours[-len(theirs) :] == theirs and bool({*ours} & ROLES)
    shortest_abbreviation = 3
    abbreviates = len(ours[-1]) >= shortest_abbreviation and theirs[-1].startswith(ours[-1])
    return (
        ours[-len(theirs) :] == theirs or theirs[-len(ours) :] == ours or (abbreviates and len(theirs) == 1)
    )
