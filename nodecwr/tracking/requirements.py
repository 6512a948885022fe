"""This module works out what a registered model needs in a new environment, from this package's own metadata."""

from collections.abc import Collection
from importlib import metadata

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from nodecwr.errors import NodecwrError


def pip_requirements(extras: Collection[str] = ()) -> list[str]:
    """Return the dependencies of nodecwr and of its `extras`, each pinned to the version that is installed."""
    try:
        declared = metadata.requires("nodecwr") or []
    except metadata.PackageNotFoundError:
        template = "A model's requirements come from the installed nodecwr, and there is none. Run: pip install ."
        raise NodecwrError.of("package_not_installed", template) from None

    lines = []
    for requirement in map(Requirement, declared):
        if _applies(requirement, extras):
            requirement.marker = None
            requirement.specifier = _pinned(requirement)
            lines.append(str(requirement))
    return lines


def _applies(requirement: Requirement, extras: Collection[str]) -> bool:
    if requirement.marker is None:
        return True
    return any(requirement.marker.evaluate({"extra": extra}) for extra in ["", *extras])


def _pinned(requirement: Requirement) -> SpecifierSet:
    """Return the installed release as a pin, or the declared range if no index is likely to have what is installed."""
    try:
        installed = Version(metadata.version(requirement.name))
    except metadata.PackageNotFoundError:
        return requirement.specifier
    if installed.is_prerelease:  # a nightly or a vendor's own build
        return requirement.specifier
    return SpecifierSet(f"=={installed.public}")  # a local tag, such as torch's +cpu, would tie the pin to one index
