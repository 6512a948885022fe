"""nodecwr demo"""

from pathlib import Path

from nodecwr.cli.terminal import say
from nodecwr.errors import InputError


def demo(folder: Path, /) -> None:
    """Write two weeks of made-up accounts and payments as tables. `fit demo` reads the first without them.

    Parameters
    ----------
    folder
        A new or empty folder.
    """
    from nodecwr.data.demo import demo_tables
    from nodecwr.files import write_csv

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose a new one.")
    for week in 1, 2:
        for name, table in demo_tables(week).items():
            write_csv(table, (folder if name == "truth" else folder / f"week{week}") / f"{name}.csv")
    say(f"Wrote {folder / 'week1'}, {folder / 'week2'}, and {folder / 'truth.csv'} to stand in for a reviewer.")
