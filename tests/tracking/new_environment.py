"""A new virtual environment that holds what pip would install for some requirements, made with no package index."""

import sysconfig
import venv
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement


def create_environment(folder, requirements):
    """Link in the installed distributions that the requirements bring, and nothing else. Return its bin folder."""
    venv.create(folder, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": str(folder), "platbase": str(folder)})
    programs = Path(paths["scripts"])
    for distribution in dependency_closure(requirements):
        link_files(distribution, Path(paths["purelib"]))
        for script in distribution.entry_points.select(group="console_scripts"):
            write_script(script, programs)
    return programs


def dependency_closure(requirements):
    distributions = {}
    visited = set()
    pending = [Requirement(line) for line in requirements]
    while pending:
        requirement = pending.pop()
        distribution = metadata.distribution(requirement.name)
        assert requirement.specifier.contains(distribution.version, prereleases=True), requirement
        distributions[distribution.name] = distribution
        for extra in ["", *requirement.extras]:
            if (distribution.name, extra) not in visited:
                visited.add((distribution.name, extra))
                declared = map(Requirement, distribution.requires or [])
                pending += [need for need in declared if not need.marker or need.marker.evaluate({"extra": extra})]
    return distributions.values()


def link_files(distribution, site_packages):
    """Link each package as a whole, but other files singly, since distributions share folders such as google/."""
    files = [file for file in distribution.files if file.parts[0] != ".."]
    packages = {file.parent for file in files if file.name == "__init__.py"}
    targets = {next((parent for parent in reversed(file.parents) if parent in packages), file) for file in files}
    for target in targets:
        link = site_packages / target
        link.parent.mkdir(parents=True, exist_ok=True)
        if not (link.exists() or link.is_symlink()):  # mlflow and mlflow-skinny hold the same files
            link.symlink_to(distribution.locate_file(target))


def write_script(script, programs):
    file = programs / script.name
    file.write_text(
        f"#!{programs / 'python'}\nimport sys, {script.module}\nsys.exit({script.module}.{script.attr}())\n"
    )
    file.chmod(0o755)
