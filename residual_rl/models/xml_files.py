"""A model file's XML, within limits."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree

from residual_rl.core.errors import UserError
from residual_rl.models.xacro_files import expanded
from residual_rl.storage.files import decoded, read_bytes

MAX_MODEL_BYTES = 20_000_000
MAX_NESTING = 100
MAX_LINKS = 500
_DECLARED_ENCODING = re.compile(rb"""\A\s*<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


def read_xml_text(path: Path) -> str:
    """Return an XML file as text, in the encoding that it declares, without the declaration.

    The XML parser is not left to decode it, because it refuses what editors often save:
    Windows-1252 that is undeclared, or UTF-16 that is declared as UTF-8.
    """
    raw = read_bytes(path, MAX_MODEL_BYTES)
    declared = [name.decode() for name in _DECLARED_ENCODING.findall(raw)]
    try:
        text = decoded(raw, path, declared)
    except UserError:
        raise
    except ValueError:
        raise UserError(
            f"{path} declares the unknown encoding {declared[0]}; save and declare it as UTF-8"
        ) from None
    return re.sub(r"\A\s*(<\?xml[^>]*\?>)?", "", text).rstrip("\0")


def read_xml(path: Path, xacro_args: Mapping[str, str] | None = None) -> ElementTree.Element:
    """Return the root of a URDF, expanded xacro or MJCF file, with tags that have no namespace."""
    text = read_xml_text(path)
    if "<!ENTITY" in text:
        raise UserError(f"{path} declares XML entities, which are not read; write them out")
    text = re.sub(
        r"(</?(?!xacro:)\w+):(?=\w)", r"\1_", text
    )  # exporters leave `sensor:` undeclared
    code = re.sub(r"<!--.*?-->", "", text, flags=re.DOTALL)
    if re.search(r"<xacro:|\$\{|\$\((arg|eval|env|optenv) ", code) and not re.match(
        r"\s*<mujoco\b", code
    ):
        text = expanded(text, path, xacro_args or {})
        if len(text) > MAX_MODEL_BYTES:
            raise UserError(f"{path} expands past the limit of {MAX_MODEL_BYTES:,} bytes")
    elif xacro_args:
        raise UserError(f"{path} is no xacro file; leave out xacro_args=")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UserError(f"{path} is not whole XML ({error}); give a URDF or MJCF file") from None
    level = [root]
    for _ in range(MAX_NESTING):
        level = [child for element in level for child in element]
    if level or len(root.findall("link")) > MAX_LINKS:
        raise UserError(
            f"{path} passes the limit of {MAX_NESTING} levels or {MAX_LINKS} links; simplify it"
        )
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root
