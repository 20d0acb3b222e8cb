"""Checking a frame against the declaration of its operation. A field that is not declared is refused, at any depth."""

import re
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import asdict

from agent_exchange._protocol import bounds, links, results, sessions, states, work
from agent_exchange._protocol.errors import AxError
from agent_exchange._protocol.operations import Operation
from agent_exchange._protocol.phases import Phase

# What the declarations name only in their annotations.
_MODULES = {"links": links, "results": results, "sessions": sessions, "states": states, "work": work}
_NAMES = {**vars(bounds), **_MODULES, "Phase": Phase}
_FIELD_WORDS = {"names": "name", "alias": "name of --from", "client_message_id": "client_message_id (--key)"}


def fields_of(operation: type[Operation[Any]]) -> dict[str, Any]:
    """The type of each argument."""
    hints = get_type_hints(operation, localns=_NAMES, include_extras=True)
    return {name: hints[name] for name in (*operation.__annotations__, "conversation", "by_tool")}


def _strict(hint: Any) -> Any:
    """With a struct in place of each typed dictionary, as only a struct can refuse unknown keys."""
    if is_typeddict(hint):
        defaults = {key: msgspec.NODEFAULT if key in hint.__required_keys__ else UNSET for key in hint.__annotations__}
        fields = [(key, _strict(kind), defaults[key]) for key, kind in get_type_hints(hint).items()]
        return msgspec.defstruct(hint.__name__, fields, kw_only=True, forbid_unknown_fields=True)
    if not any(map(is_typeddict, get_args(hint))):
        return hint
    members = tuple(map(_strict, get_args(hint)))
    return (get_origin(hint) if get_origin(hint) in (tuple, list) else Union)[members]


def _plain(value: object) -> object:
    if isinstance(value, Struct):
        return {key: _plain(member) for key, member in asdict(value).items() if member is not UNSET}
    return type(value)(map(_plain, value)) if isinstance(value, list) or type(value) is tuple else value


def _checker(operation: type[Operation[Any]]) -> type[Struct]:
    declared = fields_of(operation)
    fields = [(name, _strict(kind), getattr(operation, name, msgspec.NODEFAULT)) for name, kind in declared.items()]
    facts = {"operation": operation, "nested": [name for name, kind, _ in fields if kind != declared[name]]}
    return msgspec.defstruct(
        operation.op, fields, namespace=facts, tag_field="op", tag=True, kw_only=True, forbid_unknown_fields=True
    )


_DECODER = msgspec.json.Decoder(Union[tuple(map(_checker, Operation.__subclasses__()))])  # noqa: UP007


def decode(line: bytes) -> Operation[Any]:
    try:
        checked = _DECODER.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise AxError("bad_request", _word_fault(str(error))) from None
    fields = asdict(checked)
    for name in checked.nested:
        fields[name] = _plain(fields[name])
    operation: Operation[Any] = checked.operation(**fields)
    return operation


def _word_fault(cause: str) -> str:
    """A length is the one fault that a person can make, as the commands see to the rest."""
    if not (found := re.fullmatch(r"Expected `str` of length ([<>])= (\d+) - at `\$\.([a-z_]+).*`", cause)):
        return "the request is malformed: " + cause.replace("`$.", "`")[:300]
    field = _FIELD_WORDS.get(found[3], found[3])
    return f"the {field} is empty. Give one." if found[1] == ">" else f"the {field} has over {found[2]} characters."
