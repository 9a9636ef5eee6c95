"""Gives Hydra a project's YAML files as people save them.

Hydra's own reader takes only UTF-8, misses `# @package` after a `---`, a byte order mark or another
comment, and does not always say which file it could not read.
"""

import io
import re
from pathlib import Path

from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.plugins.config_source import ConfigLoadError, ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from residual_rl.core.errors import UserError
from residual_rl.storage.yaml_files import explaining_yaml, read_yaml_text

_PACKAGE = re.compile(r"^(?:---)?\s*#\s*@package\s+(\S+)", re.MULTILINE)


class _ProjectSource(FileConfigSource):
    @staticmethod
    def scheme() -> str:
        return "residual-rl-project"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if not path.exists():
            raise ConfigLoadError(f"Config not found : {path}")
        text = read_yaml_text(path)
        with explaining_yaml(path):
            try:
                config = OmegaConf.load(io.StringIO(text))
            except (OSError, OmegaConfBaseException) as error:
                raise ValueError(str(error).partition("\n")[0]) from None
        if not OmegaConf.is_dict(config) or (path.parent.name == "env" and not config):
            raise UserError(f"{path} must hold 'name: value' lines")
        package = stated[1] if (stated := _PACKAGE.search(text)) else None
        if package is None and path.parent.name == "env" and "env" in config:
            package = "_global_"  # a formatter may drop comments, and `env.env` means nothing
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})


def search_path_of(folder: Path) -> str:
    """Return the entry of Hydra's search path under which it reads `folder` in this way."""
    SourcesRegistry.instance().register(_ProjectSource)
    return f"{_ProjectSource.scheme()}://{folder}"
