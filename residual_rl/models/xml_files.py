"""A model file's XML, within limits."""

import re
from pathlib import Path
from xml.etree import ElementTree

from residual_rl.core.errors import UserError
from residual_rl.storage.files import read_text

MAX_MODEL_BYTES = 20_000_000
MAX_NESTING = 100
MAX_LINKS = 500


def read_xml(path: Path) -> ElementTree.Element:
    text = re.sub(r"\A\s*(<\?xml[^>]*\?>)?", "", read_text(path, MAX_MODEL_BYTES))
    if "<!ENTITY" in text:
        raise UserError(f"{path} declares XML entities, which are not read; write them out")
    if re.search(r"<xacro:|\$\{|\$\((arg|eval) ", re.sub(r"<!--.*?-->", "", text, flags=re.DOTALL)):
        raise UserError(
            f"{path} is a xacro file that has not been expanded. "
            f"Run: xacro {path.name} > robot.urdf"
        )
    try:
        # Exporters leave prefixes such as `sensor:` undeclared.
        root = ElementTree.fromstring(re.sub(r"(</?\w+):(?=\w)", r"\1_", text))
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
