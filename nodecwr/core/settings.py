"""This module defines validated, frozen settings, and converts them to and from the flat keys that users write.

A `Part` is a setting that has settings of its own. The flat keys `backbone=gat backbone.heads=4` stand for the field
`backbone=Gat(heads=4)`.
"""

from collections.abc import Collection, Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic_core import ErrorDetails

from nodecwr.errors import InputError, unknown
from nodecwr.findings import Finding, Option

PLUGIN_ROLES = ("backbone", "loss", "objective")  # the parts that a user's plug-in may fill


class Settings(BaseModel):
    """Settings are immutable, and refuse unknown fields and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        """pydantic would read `lr=true` as 1."""
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise InputError.of("unexpected_boolean", "true and false are not values of this key")
        return value

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any]) -> Self:
        """Build the settings from flat keys, or raise an `InputError` that names the faulty key and its value."""
        roles = cls._part_choices()
        values = {key: value for key, value in keys.items() if key.partition(".")[0] not in roles}
        refuse_unknown_keys(values, cls.model_fields)
        for role in roles:
            kind = cls._chosen_kind(role, keys)
            values[role] = cls._part_class(role, kind).from_part_keys(role, kind, _keys_under(role, keys))
        return cls.from_fields(values)

    def to_keys(self) -> dict[str, Any]:
        """Return every flat key with its value, defaults included. `from_keys` reverses this."""
        keys: dict[str, Any] = {}
        for name in type(self).model_fields:
            value = getattr(self, name)
            if isinstance(value, Part):
                keys[name] = value.kind
                keys |= {f"{name}.{field}": field_value for field, field_value in value.to_part_keys().items()}
            else:
                keys[name] = value
        return keys

    @classmethod
    def known_keys(cls, chosen: Mapping[str, Any] | None = None) -> list[str]:
        """Return the flat keys of all built-in parts, or only of the parts that the keys in `chosen` name.

        A plug-in that `chosen` names is imported, since its signature says which keys it has.
        """
        keys = list(cls.model_fields)
        for role in cls._part_choices():
            if chosen is None:
                names = [name for part in cls.named_parts(role).values() for name in part.key_names(None, ())]
            else:
                kind = cls._chosen_kind(role, chosen)
                names = cls._part_class(role, kind).key_names(kind, _keys_under(role, chosen))
            keys += [f"{role}.{name}" for name in names]
        return list(dict.fromkeys(keys))

    @classmethod
    def takes_integers(cls, key: str) -> bool:
        """Return whether a flat key takes whole numbers, here or in any built-in part that has it."""
        role, _, name = key.rpartition(".")
        owners = cls._part_choices().get(role, ()) if role else (cls,)
        fields = [owner.model_fields[name] for owner in owners if name in owner.model_fields]
        return any(_mentions_int(field.annotation) for field in fields)

    @classmethod
    def named_parts(cls, role: str) -> dict[str, type["Part"]]:
        """Return the built-in parts that may fill a role such as `backbone`, by their names."""
        built_in = [part for part in cls._part_choices()[role] if not part.is_plugin()]
        return {part.model_fields["kind"].default: part for part in built_in}

    @classmethod
    def _part_choices(cls) -> dict[str, tuple[type["Part"], ...]]:
        """Return the classes that each field holding a part may take: those of its union, or else its default's."""
        return {
            role: get_args(field.annotation) or (type(field.default),)
            for role, field in cls.model_fields.items()
            if isinstance(field.default, Part)
        }

    @classmethod
    def _chosen_kind(cls, role: str, keys: Mapping[str, Any]) -> str:
        return str(keys.get(role, cls.model_fields[role].default.kind))

    @classmethod
    def _part_class(cls, role: str, kind: str) -> type["Part"]:
        """Return the built-in part of this name, or the role's plug-in class for an import path."""
        built_in = cls.named_parts(role)
        if kind in built_in:
            return built_in[kind]
        plugin_classes = [part for part in cls._part_choices()[role] if part.is_plugin()]
        if not plugin_classes:
            raise unknown(role, kind, built_in)
        if ":" not in kind:
            raise unknown_part_error(role, kind, built_in)
        return plugin_classes[0]

    @classmethod
    def from_fields(cls, values: Mapping[str, Any], prefix: str = "", flags: Collection[str] = ()) -> Self:
        """Build the settings from their fields' values, or raise an `InputError` for the first fault.

        The message names a field as the key `prefix + field`, or as an `Option` if it is among `flags`.
        """
        try:
            return cls.model_validate(values)
        except ValidationError as invalid:
            raise InputError(_describe_fault(invalid.errors()[0], prefix, flags)) from None


class Part(Settings):
    """A part is one of several interchangeable pieces, such as a backbone, a loss or an objective.

    `kind` is its name, or the import path of a user's plug-in.
    """

    kind: str

    @classmethod
    def is_plugin(cls) -> bool:
        """Return whether this class stands for users' code, and so has no name of its own."""
        return cls.model_fields["kind"].is_required()

    @classmethod
    def key_names(cls, kind: str | None, offered: Collection[str]) -> list[str]:
        """Return the names of the part's keys, without a prefix. Only those of a plug-in depend on the arguments."""
        return [field for field in cls.model_fields if field != "kind"]

    @classmethod
    def from_part_keys(cls, role: str, kind: str, keys: Mapping[str, Any]) -> Self:
        """Build the part from the keys under `role`, given without that prefix. `to_part_keys` reverses this."""
        stray_keys = keys.keys() - cls.model_fields.keys()
        if stray_keys:
            template = "{key} means nothing for {role} {part}."
            raise InputError.of("inapplicable_key", template, key=f"{role}.{min(stray_keys)}", role=role, part=kind)
        return cls.from_fields({"kind": kind, **keys}, prefix=f"{role}.")

    def to_part_keys(self) -> dict[str, Any]:
        """Return the part's keys with their values, without a prefix."""
        return {field: value for field, value in self if field != "kind"}


def is_plugin_key(key: str, keys: Mapping[str, Any]) -> bool:
    """Return whether `key` is `ROLE.NAME` and `keys` name a plug-in for that role, which may then take any NAME."""
    role, _, name = key.partition(".")
    return role in PLUGIN_ROLES and name.isidentifier() and ":" in str(keys.get(role))


def refuse_unknown_keys(keys: Mapping[str, Any], known: Collection[str]) -> None:
    """Raise an `InputError` for the first key that is neither known nor a plug-in's."""
    for key in keys:
        if key not in known and not is_plugin_key(key, keys):
            raise unknown("key", key, known)


def unknown_part_error(role: str, kind: str, built_in: Collection[str]) -> InputError:
    """Return the error for a name that no built-in part has, where a plug-in would also do."""
    cause = unknown(role, kind, built_in).finding
    return InputError.of("unknown_part", "{cause} Your own is named as module:name.", cause=cause)


def _describe_fault(fault: ErrorDetails, prefix: str, flags: Collection[str]) -> Finding:
    reason = _reason_for(fault)
    if not fault["loc"]:  # it concerns several fields, and its validator names them
        return reason
    field = str(fault["loc"][0])
    key = f"{prefix}{field}".removesuffix(".kind")
    if fault["type"] == "missing":
        return Finding("missing_value", "{key} needs a value.", key=key)
    if field in flags:
        return Finding("invalid_option", "{option}: {reason}.", option=Option(field, fault["input"]), reason=reason)
    return Finding("invalid_value", "{key}={value}: {reason}.", key=key, value=fault["input"], reason=reason)


def _reason_for(fault: ErrorDetails) -> Finding:
    """Return what a validator of ours raised, or else pydantic's words, which continue a sentence."""
    cause = fault.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        return cause.finding
    text = str(cause) if fault["type"] == "value_error" else fault["msg"].replace("Input should", "it should")
    return Finding("invalid_value", "{text}", text=text)


def _keys_under(role: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    prefix = f"{role}."
    return {key.removeprefix(prefix): value for key, value in keys.items() if key.startswith(prefix)}


def _mentions_int(annotation: Any) -> bool:
    return annotation is int or any(_mentions_int(argument) for argument in get_args(annotation))
