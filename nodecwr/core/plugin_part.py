"""This module turns the keyword arguments of a user's backbone, loss or objective into keys."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from inspect import Parameter, Signature, signature
from math import isfinite
from typing import Any, ClassVar, Self

from pydantic import TypeAdapter, ValidationError

from nodecwr.core.plugins import ImportPath, load_plugin
from nodecwr.core.settings import Part
from nodecwr.errors import InputError, unknown

Scalar = bool | int | float | str | None
SCALAR_TYPES = {"bool": bool, "int": int, "float": float, "str": str}
KEYWORD_KINDS = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)


class Plugin(Part):
    """A plug-in part names a user's function or class by its import path, and holds keyword arguments for it.

    Building one imports nothing, so that a saved model can be read before its code is trusted.

    Attributes:
        kind: The import path.
        arguments: The keys that were set, as (name, value) in order of name.
        role: The key that names the plug-in: backbone, loss or objective.
        supplied_arguments: What training passes to it. They go by these names if its signature has them all, and
            otherwise as its first arguments.
        offered_arguments: What training passes to it by name, if its signature has that name and no key sets it.
    """

    kind: ImportPath
    arguments: tuple[tuple[str, Any], ...] = ()
    role: ClassVar[str]
    supplied_arguments: ClassVar[tuple[str, ...]] = ()
    offered_arguments: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def from_part_keys(cls, role: str, kind: str, keys: Mapping[str, Any]) -> Self:
        """Build the part from the keys under `role`, which are given without that prefix."""
        for key, value in keys.items():
            if not _is_finite_scalar(value):
                template = "{key}={value}: a plug-in's key takes a finite number, text, true or false."
                raise InputError.of("invalid_plugin_key", template, key=f"{role}.{key}", value=value)
        return cls.from_fields({"kind": kind, "arguments": sorted(keys.items())}, prefix=f"{role}.")

    def to_part_keys(self) -> dict[str, Any]:
        """Return the keys that were set, without the part's prefix."""
        return dict(self.arguments)

    @classmethod
    def key_names(cls, kind: str | None, offered: Collection[str]) -> list[str]:
        """Return the names of the plug-in's keyword arguments and, if it takes **kwargs, those in `offered` too."""
        if kind is None:
            return []
        plugin = cls.from_part_keys(cls.role, kind, {})
        names = list(plugin.parameters())
        if plugin._takes_any_keyword():
            names += [name for name in offered if name not in cls.supplied_arguments]
        return names

    def parameters(self) -> dict[str, Parameter]:
        """Return the parameters of the plug-in's signature that keys can set, by name."""
        parameters = list(self._signature().parameters.values())
        if self._names_supplied_arguments():
            parameters = [parameter for parameter in parameters if parameter.name not in self.supplied_arguments]
        else:
            parameters = parameters[len(self.supplied_arguments) :]
        return {parameter.name: parameter for parameter in parameters if parameter.kind in KEYWORD_KINDS}

    def accepted_offers(self) -> list[str]:
        """Return those of `offered_arguments` that training is to pass."""
        keys = self.to_part_keys()
        return [name for name in self.parameters() if name in self.offered_arguments and name not in keys]

    def defaults(self) -> dict[str, Any]:
        """Return those of the plug-in's default values that apply, and that a key could state."""
        defaults = {}
        for name, parameter in self.parameters().items():
            is_scalar = type(parameter.default) in SCALAR_TYPES.values() and _is_finite_scalar(parameter.default)
            if is_scalar and name not in self.offered_arguments:
                defaults[name] = parameter.default
        return defaults

    def missing_arguments(self) -> list[str]:
        """Return the names of the parameters that have no default and no key, and that training does not pass."""
        required = [name for name, parameter in self.parameters().items() if parameter.default is Parameter.empty]
        given = [*self.to_part_keys(), *self.offered_arguments]
        return [name for name in required if name not in given]

    def takes_whole_numbers(self, name: str) -> bool | None:
        """Return whether a parameter takes only whole numbers, or None if the signature does not tell."""
        parameter = self.parameters().get(name)
        if parameter is None:
            return None
        declared_type = _declared_type(parameter)
        if declared_type is not None:
            return declared_type is int
        return False if isinstance(parameter.default, float) else None

    def with_keys(self, plugin: Callable[..., Any]) -> Callable[..., Any]:
        """Bind the keys to `plugin`, and return a function that takes `supplied_arguments` by position."""
        keywords = self._keyword_arguments()
        first_names = tuple(self._signature().parameters)[: len(self.supplied_arguments)]
        if first_names == self.supplied_arguments or not self._names_supplied_arguments():
            return partial(plugin, **keywords)

        def call_by_name(*values: Any) -> Any:
            return plugin(**dict(zip(self.supplied_arguments, values, strict=True)), **keywords)

        return call_by_name

    def check(self) -> None:
        """Raise `InputError`, before any training, if the plug-in's signature would not accept the keys."""
        keys = self.to_part_keys()
        unknown_names = keys.keys() - set(self.key_names(self.kind, keys))
        if unknown_names:
            raise self.unknown_key(min(unknown_names))

        missing_keys = [f"{self.role}.{name}" for name in self.missing_arguments()]
        if missing_keys:
            template = "{plugin} needs a value for {keys}."
            raise InputError.of("missing_plugin_key", template, plugin=self.kind, keys=" and ".join(missing_keys))

        try:
            self.with_keys(self._signature().bind)(*self.supplied_arguments, **dict.fromkeys(self.accepted_offers()))
        except TypeError as error:
            raise InputError.of(
                "plugin_signature",
                "Cannot call {plugin}({arguments}): {error}.",
                plugin=self.kind,
                arguments=", ".join(self.supplied_arguments),
                error=str(error),
            ) from None

    def unknown_key(self, name: str) -> InputError:
        """Return the error for a key that the plug-in does not take, with the nearest one that it does."""
        key = f"{self.role}.{name}"
        known_keys = [f"{self.role}.{known_name}" for known_name in self.parameters()]
        if not known_keys:
            template = "{key} means nothing for {plugin}, which takes no keyword arguments."
            return InputError.of("unknown_plugin_key", template, key=key, plugin=self.kind)
        cause = unknown("key", key, known_keys).finding
        return InputError.of("unknown_plugin_key", "{plugin}: {cause}", key=key, plugin=self.kind, cause=cause)

    def _keyword_arguments(self) -> dict[str, Scalar]:
        """Return the keys as keyword arguments, converted to their declared types.

        A key at its default is left out, since a wrapper need not take all that its signature shows.
        """
        parameters = self.parameters()
        keywords = {}
        for name, value in self.arguments:
            if name not in parameters:
                keywords[name] = value
            elif repr(value) != repr(parameters[name].default):
                keywords[name] = self._converted(value, parameters[name])
        return keywords

    def _converted(self, value: Scalar, parameter: Parameter) -> Scalar:
        declared_type = _declared_type(parameter)
        if declared_type is None or value is None:
            return value
        try:
            return TypeAdapter(declared_type).validate_python(value)
        except ValidationError:
            wanted = {bool: "true or false", int: "an integer", float: "a number", str: "text"}[declared_type]
            raise InputError.of(
                "invalid_plugin_key",
                "{key}={value}: for {plugin}, it should be {wanted}.",
                key=f"{self.role}.{parameter.name}",
                value=value,
                plugin=self.kind,
                wanted=wanted,
            ) from None

    def _names_supplied_arguments(self) -> bool:
        return self._signature().parameters.keys() >= set(self.supplied_arguments)

    def _takes_any_keyword(self) -> bool:
        return any(parameter.kind is Parameter.VAR_KEYWORD for parameter in self._signature().parameters.values())

    def _signature(self) -> Signature:
        plugin = load_plugin(self.kind)
        if not callable(plugin):
            template = "{plugin} must be a function or a class, not {type}."
            raise InputError.of("plugin_not_callable", template, plugin=self.kind, type=type(plugin).__name__)
        try:
            return signature(plugin)
        except ValueError:  # a compiled function shows no signature
            return signature(lambda *args, **kwargs: None)


def _declared_type(parameter: Parameter) -> type | None:
    """Return the parameter's annotation, if that is bool, int, float or str."""
    annotation = parameter.annotation
    if isinstance(annotation, str):  # as it is under `from __future__ import annotations`
        return SCALAR_TYPES.get(annotation)
    return SCALAR_TYPES.get(getattr(annotation, "__name__", ""))


def _is_finite_scalar(value: Any) -> bool:
    if isinstance(value, float):
        return isfinite(value)
    return isinstance(value, Scalar)
