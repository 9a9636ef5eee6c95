"""A hook for MkDocs that makes a page of each script in examples/, for the manual's links."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files, InclusionLevel

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"


def on_files(files: Files, config: Any) -> Files:
    for script in sorted(EXAMPLES.glob("*.py")):
        text = f"# {script.name}\n\n```python\n{script.read_text(encoding='utf-8')}```\n"
        page = f"examples/{script.stem}.md"
        unlisted = InclusionLevel.NOT_IN_NAV
        files.append(File.generated(config, page, content=text, inclusion=unlisted))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return re.sub(r"\.\./examples/(\w+)\.py\)", r"examples/\1.md)", markdown)
