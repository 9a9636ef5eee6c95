"""The file of terms that `identify` writes and `randomization=FILE` reads."""

import re
from pathlib import Path

from residual_rl.config.experiment import parse_terms
from residual_rl.core.errors import UserError
from residual_rl.storage.files import check_version, read_text
from residual_rl.storage.yaml_files import read_yaml, write_yaml
from residual_rl.task.randomization import Randomization

FORMAT_VERSION = 1


def is_randomization_file(name: str) -> bool:
    """Return whether `randomization=NAME` means a file, and not one of the catalogue."""
    return Path(name).suffix.lower() in (".yaml", ".yml", ".json")


def write_randomization(path: Path, terms: Randomization, comment: str) -> None:
    """Write the terms as YAML, under a heading with the format's version and `comment`."""
    # As a comment, so that the file also serves as it is in a project's conf/randomization/.
    heading = f"format_version: {FORMAT_VERSION}\n{comment}"
    write_yaml(path, {name: term.to_config() for name, term in terms.items()}, heading)


def read_randomization(path: Path) -> Randomization:
    """Return the checked terms of a file, by name."""
    data = read_yaml(path)
    version = re.match(r"\s*#\s*format_version:\s*(\d{1,9})", read_text(path))
    if version:
        check_version(int(version[1]), FORMAT_VERSION, path)
    try:
        for name in data:
            if not re.fullmatch(r"[A-Za-z_]\w*", str(name), re.ASCII):
                raise UserError(f"name the term '{name}' with letters, digits and _ alone")
        return parse_terms(data)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
