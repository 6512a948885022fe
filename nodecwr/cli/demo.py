"""`nodecwr demo` writes the made-up accounts and payments as files."""

from pathlib import Path

from nodecwr.cli.terminal import say
from nodecwr.errors import InputError


def demo(folder: Path, /) -> None:
    """Write two weeks of made-up accounts and payments, as tables to try the commands on.

    The subfolder `cards` gets card payments with times, and tables of their cards and merchants. `nodecwr fit demo`
    reads the accounts' first week without any file.

    Parameters
    ----------
    folder
        A new or empty folder.
    """
    from nodecwr.data.demo import demo_tables, demo_verdicts
    from nodecwr.data.demo_cards import card_tables
    from nodecwr.files import write_csv

    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        template = "{folder} exists and is not an empty folder. Choose a new one."
        raise InputError.of("folder_in_use", template, folder=str(folder))
    for week in 1, 2:
        tables = demo_tables(week)
        for name in "nodes", "edges", "labels":
            write_csv(tables[name], folder / f"week{week}" / f"{name}.csv")
    write_csv(tables["truth"], folder / "truth.csv")  # the last week's, which has every account
    write_csv(demo_verdicts(), folder / "verdicts.csv")
    say(f"Wrote {folder / 'week1'} and {folder / 'week2'}. {folder / 'truth.csv'} has every account's class,")
    say(f"and {folder / 'verdicts.csv'} stands in for a reviewer's first week.")

    for week in 1, 2:
        tables = card_tables(week)
        write_csv(tables["payments"], folder / "cards" / f"week{week}.csv")
    for name in "cards", "merchants":
        write_csv(tables[name], folder / "cards" / f"{name}.csv")
    say(f"Wrote {folder / 'cards'}: card payments with times, and tables of their cards and merchants.")
