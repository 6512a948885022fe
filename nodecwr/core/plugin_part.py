"""A user's backbone, loss or objective, whose keyword arguments are its keys.

Building one imports nothing, so that a saved model can be read before its code is trusted.
"""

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
BY_NAME = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
PLAIN_TYPES = {own.__name__: own for own in (bool, int, float, str)}


class Plugin(Part):
    kind: ImportPath
    arguments: tuple[tuple[str, Any], ...] = ()
    role: ClassVar[str]  # the key that names it
    given: ClassVar[tuple[str, ...]] = ()  # what we pass it: by these names if it has them all, or else first

    @classmethod
    def from_own_keys(cls, name: str, kind: str, own: Mapping[str, Any]) -> Self:
        for key, value in own.items():
            if not isinstance(value, Scalar) or (isinstance(value, float) and not isfinite(value)):
                raise InputError(f"{name}.{key}={value}: a plug-in's key takes a finite number, text, true or false.")
        return cls._validated({"kind": kind, "arguments": sorted(own.items())}, prefix=f"{name}.")

    def own_keys(self) -> dict[str, Any]:
        return dict(self.arguments)

    @classmethod
    def key_names(cls, kind: str | None, offered: Collection[str]) -> list[str]:
        """Its named parameters and, if it has **kwargs, whatever is `offered`."""
        if kind is None:
            return []
        plugin = cls.from_own_keys(cls.role, kind, {})
        return [*plugin.parameters(), *(name for name in offered if plugin._takes_any() and name not in cls.given)]

    def parameters(self) -> dict[str, Parameter]:
        listed = list(self._signature().parameters.values())
        own = (
            [one for one in listed if one.name not in self.given] if self._names_given() else listed[len(self.given) :]
        )
        return {one.name: one for one in own if one.kind in BY_NAME}

    def defaults(self) -> dict[str, Any]:
        """Those that a key could state."""
        values = {name: one.default for name, one in self.parameters().items()}
        return {name: own for name, own in values.items() if type(own) in PLAIN_TYPES.values() and _is_finite(own)}

    def lacking(self) -> list[str]:
        own = self.own_keys()
        return [name for name, one in self.parameters().items() if one.default is one.empty and name not in own]

    def counts(self, name: str) -> bool | None:
        """Whether a parameter takes whole numbers alone, or None if its signature does not tell."""
        if not (parameter := self.parameters().get(name)):
            return None
        if declared := _declared_type(parameter):
            return declared is int
        return False if isinstance(parameter.default, float) else None

    def with_keys(self, plugin: Callable[..., Any]) -> Callable[..., Any]:
        """`plugin` as a function of what is `given`.

        A key at its default is left out, since a wrapper need not take all that its signature shows.
        """
        parameters = self.parameters()
        keywords = {
            name: self._typed(value, parameters[name]) if name in parameters else value
            for name, value in self.arguments
            if name not in parameters or repr(value) != repr(parameters[name].default)
        }
        if self._names_given() and tuple(self._signature().parameters)[: len(self.given)] != self.given:
            return lambda *given: plugin(**dict(zip(self.given, given, strict=True)), **keywords)
        return partial(plugin, **keywords)

    def check(self) -> None:
        """Refuse what its signature would, before any training."""
        own = self.own_keys()
        for name in sorted(own.keys() - set(self.key_names(self.kind, own))):
            raise self.unknown_key(name)
        if lacking := self.lacking():
            raise InputError(f"{self.kind} needs a value for {' and '.join(f'{self.role}.{one}' for one in lacking)}.")
        try:
            self.with_keys(self._signature().bind)(*self.given)
        except TypeError as error:
            raise InputError(f"Cannot call {self.kind}({', '.join(self.given)}): {error}.") from None

    def unknown_key(self, name: str) -> InputError:
        if known := [f"{self.role}.{own}" for own in self.parameters()]:
            return InputError(f"{self.kind}: {unknown('key', f'{self.role}.{name}', known)}")
        return InputError(f"{self.role}.{name} means nothing for {self.kind}, which takes no keyword arguments.")

    def _typed(self, value: Scalar, parameter: Parameter) -> Scalar:
        declared = _declared_type(parameter)
        if declared is None or value is None:
            return value
        try:
            return TypeAdapter(declared).validate_python(value)
        except ValidationError as invalid:
            reason = invalid.errors()[0]["msg"].replace("Input should", "it should")
            raise InputError(f"{self.role}.{parameter.name}={value}: for {self.kind}, {reason}.") from None

    def _names_given(self) -> bool:
        return self._signature().parameters.keys() >= set(self.given)

    def _takes_any(self) -> bool:
        return any(one.kind is Parameter.VAR_KEYWORD for one in self._signature().parameters.values())

    def _signature(self) -> Signature:
        plugin = load_plugin(self.kind)
        if not callable(plugin):
            raise InputError(f"{self.kind} must be a function or a class, not {type(plugin).__name__}.")
        try:
            return signature(plugin)
        except ValueError:  # a compiled function shows none
            return signature(lambda *args, **kwargs: None)


def _declared_type(parameter: Parameter) -> type | None:
    """Its annotation, if that is a plain type. Under `from __future__ import annotations`, it is text."""
    name = getattr(parameter.annotation, "__name__", parameter.annotation)
    return PLAIN_TYPES.get(name) if isinstance(name, str) else None


def _is_finite(value: Scalar) -> bool:
    return not isinstance(value, float) or isfinite(value)
