"""Finds the ROS packages that a model names, with or without ROS installed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

HOW_TO_FIND = "Put its package beside the model's, or in ROS_PACKAGE_PATH"


def package_folders(name: str, folder: Path) -> Iterator[Path]:
    """Yield the folders that may be the package, for a model in `folder`. The nearest is first."""
    for root in (folder, *folder.parents):
        if _package_name(root) == name:  # a download's folder may be called otherwise
            yield root
        yield from _within(root, name, nested=root.name == "src")
    for variable, within in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        for entry in filter(None, os.environ.get(variable, "").split(os.pathsep)):
            if _package_name(Path(entry)) == name:
                yield Path(entry)
            yield from _within(Path(entry, within), name, nested=not within)


def _within(root: Path, name: str, nested: bool) -> list[Path]:
    """A workspace keeps a repository of several packages in a folder of its own."""
    deeper = sorted(one / name for one in root.glob("*/")) if nested else []
    return [one for one in (root / name, *deeper) if os.path.isdir(one)]  # noqa: PTH112


def _package_name(folder: Path) -> str | None:
    try:
        text = (folder / "package.xml").read_text(errors="replace")
    except OSError:
        return None
    return match[1] if (match := re.search(r"<name>\s*(\S+?)\s*</name>", text)) else None
