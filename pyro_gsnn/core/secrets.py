"""Takes passwords out of a database's URL, before it is shown or saved."""

import os
import re
from urllib.parse import unquote, unquote_plus

# Drivers name secrets in many ways, so only parameters known to be harmless are kept.
_HARMLESS = {"host", "port", "user", "dbname", "service", "sslmode", "options", "schema", "charset", "driver"}
_SCHEME = re.compile(r"[A-Za-z][\w+.:-]+://")
_HOST = r"(?:\[[\w:.%]+\]|[\w.%-]*)(?::\d+)?"
# A "password" such as 5432/shop?password=a is a port and what follows it, up to an @ in a parameter.
_AFTER_SCHEME = re.compile(
    rf"(?:(?P<user>[^:/?]*)(?::(?P<password>(?!\d+[/?].*=)[^@]*))?@)?"
    rf"(?P<place>{_HOST}(?:/[^?;&@]*)?|(?<=//)/[^?;&]*)(?:\?(?P<query>[^@]*))?",
    re.DOTALL,
)
_LIKE_A_SECRET = re.compile(r"(?is):.*@|(?:pass|pwd|token|secret)\w*\s*=")
_QUOTED_URL = re.compile(r"[A-Za-z][\w+]+:/\S*(?:@|\?\w+=)[^\s'\"]*")  # as a path it has one slash
HIDDEN = "***"


def is_url(source: str) -> bool:
    """Whether the text starts as a URL does."""
    return bool(_SCHEME.match(source))


def _parts(url: str) -> re.Match[str] | None:
    return _AFTER_SCHEME.fullmatch(url, url.index("://") + 3)


def is_well_formed(url: str) -> bool:
    """Whether it is clear which part of a URL is the password. An @ within one makes that unclear."""
    return _parts(url) is not None


def _parameters(parts: re.Match[str], harmless: bool) -> list[str]:
    items = filter(None, (parts["query"] or "").split("&"))
    return [item for item in items if (item.partition("=")[0] in _HARMLESS and ";" not in item) == harmless]


def without_secrets(source: str) -> str:
    """A source, or one word of a command line, without its password and its other secret parameters.

    What is left still connects where the driver finds the password elsewhere, as in ``PGPASSWORD``.
    Text that may hold a password in an unclear place is hidden whole. A path stays as it is.
    """
    scheme = _SCHEME.search(source)
    if scheme is None or _LIKE_A_SECRET.search(source[: scheme.start()]):
        return HIDDEN if _LIKE_A_SECRET.search(source) and not os.path.exists(source) else source
    start = source[: scheme.end()]
    if (parts := _parts(source)) is None:
        return start + HIDDEN
    user = f"{parts['user']}@" if parts["user"] else ""
    query = "&".join(_parameters(parts, harmless=True))
    return start + user + parts["place"] + (f"?{query}" if query else "")


def scrubbed(message: str, url: str) -> str:
    """A driver's message without the secrets of the well-formed ``url``, which it may quote."""
    parts = _parts(url)
    assert parts is not None
    values = [item.partition("=")[2] or item for item in _parameters(parts, harmless=False)]
    values.append(parts["password"] or "")
    secrets = {spelling for value in values for spelling in (value, unquote(value), unquote_plus(value))}
    # An ODBC string is one parameter with several settings, of which a message may quote one.
    secrets |= {setting.partition("=")[2] for secret in secrets for setting in secret.split(";")}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", HIDDEN, message)
    return message


def message_without_secrets(message: str) -> str:
    """A message that may quote a URL, as it does when one is given to a wrong or misspelt flag."""
    return _QUOTED_URL.sub(lambda url: without_secrets(url[0]), message)
