"""Expands a xacro file, in a process of its own.

The library evaluates the file's expressions, which may never end. It also keeps global state, and
changes how PyYAML reads.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.models.packages import HOW_TO_FIND, package_folders

MAX_SECONDS = 30


def expanded(text: str, path: Path, arguments: Mapping[str, str]) -> str:
    """Return the XML that xacro makes of `text`, which is the content of the file at `path`.

    Args:
        text: without an XML declaration.
        path: where its includes and packages are looked for.
        arguments: the values of its `xacro:arg`s.
    """
    job = json.dumps([text, str(path.resolve()), dict(arguments)])
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-X", "utf8", "-m", __name__],
            input=job,
            capture_output=True,
            encoding="utf-8",
            timeout=MAX_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise UserError(
            f"{path} took over the limit of {MAX_SECONDS} s to expand. Run xacro on it yourself"
        ) from None
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2]
        raise UserError(
            f"cannot expand the xacro file {path}: {cause:.400}. Correct it, or give the arguments "
            "that it needs, as in xacro_args='{ur_type: ur5e}'"
        )
    return done.stdout


def _expand() -> None:
    import xacro
    from xacro import substitution_args

    text, file, arguments = json.load(sys.stdin)

    def find(package: str) -> str:
        for folder in package_folders(package, Path(file).parent):
            return str(folder)
        sys.exit(f"the package '{package}' is missing. {HOW_TO_FIND}")

    # Its own look-up needs ROS, and it has no setting for another.
    substitution_args._eval_find = substitution_args._eval_dict["find"] = find
    try:
        xacro.init_stacks(file)
        xacro.process_doc(document := xacro.parse(text), mappings=arguments)
    except Exception as error:  # an expression may raise anything
        sys.exit(" ".join(str(error).split()) or type(error).__name__)
    sys.stdout.write(document.documentElement.toxml())


if __name__ == "__main__":
    _expand()
