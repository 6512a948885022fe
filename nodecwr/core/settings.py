"""Validated, frozen settings, and the flat dotted keys that users write them with."""

from collections.abc import Collection, Mapping
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from nodecwr.errors import InputError, unknown

OPEN_PARTS = ("backbone", "loss", "objective")


class Settings(BaseModel):
    """A field whose type is a `Part` is written `backbone: gat`, and its own fields `backbone.heads: 8`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans_as_numbers(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name].annotation is not bool:
            raise ValueError("true and false are not values of this key")
        return value

    @classmethod
    def from_keys(cls, keys: Mapping[str, Any], known: Collection[str] = ()) -> Self:
        """Validate flat keys. Raises `InputError`, naming the key and its value. `known` may list others' keys too."""
        known = known or cls.known_keys()
        for key in keys:
            if key not in known and not is_plugins_key(key, keys):
                raise unknown("key", key, known)
        nested = {key: value for key, value in keys.items() if "." not in key}
        for name in cls._part_fields():
            kind = keys.get(name, cls.model_fields[name].default.kind)
            nested[name] = cls._part_class(name, keys).from_own_keys(name, kind, _under(name, keys))
        return cls._validated(nested)

    def to_keys(self) -> dict[str, Any]:
        """Every key with its value, defaults included. `from_keys` reverses it."""
        keys: dict[str, Any] = {}
        for name, value in self:
            if isinstance(value, Part):
                keys[name] = value.kind
                keys.update({f"{name}.{field}": own for field, own in value.own_keys().items()})
            else:
                keys[name] = value
        return keys

    @classmethod
    def known_keys(cls, chosen: Mapping[str, Any] | None = None) -> list[str]:
        """All keys, or only those that the parts named in `chosen` have, for which plug-ins are imported."""
        keys = list(cls.model_fields)
        for name, parts in cls._part_fields().items():
            for part in parts if chosen is None else [cls._part_class(name, chosen)]:
                own = part.key_names((chosen or {}).get(name), _under(name, chosen or {}))
                keys += [f"{name}.{field}" for field in own]
        return list(dict.fromkeys(keys))

    @classmethod
    def takes_integers(cls, key: str) -> bool:
        name, _, own = key.partition(".")
        fields = (owner.model_fields.get(own or name) for owner in cls._part_fields().get(name, [cls]))
        return any(field and _mentions_int(field.annotation) for field in fields)

    @classmethod
    def named_parts(cls, name: str) -> dict[str, type["Part"]]:
        return {part.model_fields["kind"].default: part for part in cls._part_fields()[name] if not part.is_plugin()}

    @classmethod
    def _part_fields(cls) -> dict[str, tuple[type["Part"], ...]]:
        return {
            name: get_args(field.annotation) or (type(field.default),)
            for name, field in cls.model_fields.items()
            if isinstance(field.default, Part)
        }

    @classmethod
    def _part_class(cls, name: str, keys: Mapping[str, Any]) -> type["Part"]:
        """The part that `keys` names. An import path picks the one part that has no name of its own."""
        kind = str(keys.get(name, cls.model_fields[name].default.kind))
        named, plugin = cls.named_parts(name), next((one for one in cls._part_fields()[name] if one.is_plugin()), None)
        if plugin and ":" in kind:
            return plugin
        if kind not in named:
            own = " Your own is named as module:name." if plugin else ""
            raise InputError(f"{unknown(name, kind, named)}{own}")
        return named[kind]

    @classmethod
    def _validated(cls, values: Mapping[str, Any], prefix: str = "", flags: Collection[str] = ()) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            if not error["loc"]:
                raise InputError(reason) from None
            key = f"{prefix}{error['loc'][0]}".removesuffix(".kind")
            if error["type"] == "missing":
                raise InputError(f"{key} needs a value.") from None
            written = f"--{error['loc'][0]} ".replace("_", "-") if error["loc"][0] in flags else f"{key}="
            raise InputError(f"{written}{error['input']}: {reason}.") from None


def is_plugins_key(key: str, keys: Mapping[str, Any]) -> bool:
    """Whether it is `PART.NAME`, where `keys` name a plug-in for that part, whose signature says what NAME may be."""
    part, _, name = key.partition(".")
    return part in OPEN_PARTS and name.isidentifier() and ":" in str(keys.get(part))


def _under(name: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    return {key.partition(".")[2]: value for key, value in keys.items() if key.startswith(f"{name}.")}


def _mentions_int(annotation: Any) -> bool:
    return annotation is int or any(map(_mentions_int, get_args(annotation)))


class Part(Settings):
    """One of several interchangeable pieces: a backbone, a loss or an objective."""

    kind: str

    @classmethod
    def is_plugin(cls) -> bool:
        return cls.model_fields["kind"].is_required()

    @classmethod
    def key_names(cls, kind: str | None, offered: Collection[str]) -> list[str]:
        """The names of its keys. Those of a plug-in depend on the arguments."""
        return [field for field in cls.model_fields if field != "kind"]

    @classmethod
    def from_own_keys(cls, name: str, kind: str, own: Mapping[str, Any]) -> Self:
        """From the keys under `name`, without that prefix. `own_keys` reverses it."""
        if stray := sorted(own.keys() - cls.model_fields.keys()):
            raise InputError(f"{name}.{stray[0]} means nothing for {name} {kind}.")
        return cls._validated({"kind": kind, **own}, prefix=f"{name}.")

    def own_keys(self) -> dict[str, Any]:
        return {field: value for field, value in self if field != "kind"}
