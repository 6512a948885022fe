"""nodecwr spaces"""


def spaces(name: str | None = None, /) -> None:
    """List the shipped spaces, or print one to copy and edit.

    Parameters
    ----------
    name
        The space to print.
    """
    from nodecwr.experiment.space.files import find_space, read_document, shipped_spaces

    if name:
        print(find_space(name).read_text(encoding="utf-8"), end="")
        return
    shipped = shipped_spaces()
    for name, path in shipped.items():
        print(f"{name:{max(map(len, shipped))}}  {read_document(path)['about']}")
