"""This module builds a PyG data set from the raw files in a data folder, which it never writes to.

PyG keeps raw and processed files under one root. Here the raw files are read where they lie, or else downloaded into
the user's cache. The processed files go to a temporary folder, so none is ever stale.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch_geometric.data import Dataset
from torch_geometric.data.dataset import files_exist, to_list

from nodecwr.data.download import cache_root, data_folder
from nodecwr.errors import InputError


def read_dataset(dataset_class: type[Dataset], arguments: Mapping[str, Any]) -> Any:
    """Return the one graph of a data set that takes a `root`. Unless `arguments` has one, that is the data folder."""
    root = Path(str(arguments.get("root") or data_folder())).expanduser()
    with TemporaryDirectory(prefix="nodecwr-") as processed_folder:
        redirected_class = _redirected(dataset_class, root, processed_folder)
        # Some classes unpack their downloads in their root, so that must be a folder of ours.
        download_root = cache_root() / "pyg" / dataset_class.__name__
        return only_graph(redirected_class(**{**arguments, "root": str(download_root)}))


def only_graph(dataset: Dataset) -> Any:
    """Return the graph of a data set, or raise `InputError` if it has several."""
    if len(dataset) != 1:
        template = "{name} holds {count:,} graphs, and node classification needs one."
        raise InputError.of("several_graphs", template, name=type(dataset).__name__, count=len(dataset))
    return dataset[0]


def _redirected(dataset_class: Any, root: Path, processed_folder: str) -> Any:
    """Return a subclass that looks for its raw files under `root`, and processes them into `processed_folder`."""

    class Redirected(dataset_class):
        @property
        def raw_folders(self) -> list[Path]:
            # A class such as Actor expects a root of its own, which a shared folder gives it under its name.
            under_root = os.path.relpath(super().raw_dir, self.root)
            return [root / under_root, root / dataset_class.__name__ / under_root]

        @property
        def raw_dir(self) -> str:
            for folder in self.raw_folders:
                if files_exist([str(folder / name) for name in to_list(self.raw_file_names)]):
                    return str(folder)
            return super().raw_dir

        @property
        def processed_dir(self) -> str:
            return processed_folder

        def _download(self) -> None:
            try:
                super()._download()
            except Exception as error:  # PyG downloads through several libraries, each with errors of its own
                raise InputError.of(
                    "download_failed",
                    "Could not download {name}: {cause}\nPut its raw files in {folders}:\n  {files}",
                    name=dataset_class.__name__,
                    cause=str(error),
                    folders=" or ".join(map(str, self.raw_folders)),
                    files="\n  ".join(map(str, to_list(self.raw_file_names))),
                ) from error

    Redirected.__name__ = dataset_class.__name__  # some classes put their name into their paths
    return Redirected
