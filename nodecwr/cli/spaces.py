"""The command `nodecwr spaces` shows the spaces that come with the package."""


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
    name_width = max(len(shipped_name) for shipped_name in shipped)
    for shipped_name, path in shipped.items():
        print(f"{shipped_name:{name_width}}  {read_document(path)['about']}")
