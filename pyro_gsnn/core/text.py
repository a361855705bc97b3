"""Users' text in the forms that MLflow accepts."""

import json
import re
from collections.abc import Mapping
from typing import Any

_LONGEST_KEY, _LONGEST_VALUE = 250, 6000  # MLflow's own limits


def safe_key(name: object) -> str:
    """``name`` with each character that MLflow refuses as ``_`` and its code, so that keys stay distinct."""
    key = re.sub(r"[^\w\-. /]", lambda found: f"_{ord(found[0]):x}", str(name))[:_LONGEST_KEY]
    if key.startswith("..") or any(part in ("", ".", "..") for part in key.split("/")):
        # MLflow refuses keys that could be read as another path.
        key = key.replace("/", "_2f").replace(".", "_2e")[:_LONGEST_KEY]
    return key or "_"


def safe_value(value: Any) -> str:
    text = json.dumps(value, default=str) if isinstance(value, list | tuple | dict) else str(value)
    return text.encode(errors="replace").decode().replace("\0", "")[:_LONGEST_VALUE]


def safe_texts(values: Mapping[str, Any]) -> dict[str, str]:
    """Params or tags as text; a nested mapping becomes ``outer.inner`` keys."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        nested = isinstance(value, Mapping)
        flat |= {f"{name}.{key}": item for key, item in value.items()} if nested else {name: value}
    return {safe_key(name): safe_value(value) for name, value in flat.items()}
