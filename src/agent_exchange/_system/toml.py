"""Writing TOML, which the standard library only reads."""

import json


def to_toml(value: object) -> str:
    """One value, on one line. JSON's strings are TOML's too, but for the one character that JSON leaves bare."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{to_toml(key)} = {to_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(to_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", "\\u007f")
