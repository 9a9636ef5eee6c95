"""Gives Hydra a project's YAML files as people save them.

Hydra's own reader takes only UTF-8, misses `# @package` after a `---`, a byte order mark or another
comment, and does not always say which file it could not read.
"""

import io
import re
from pathlib import Path

from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigLoadError, ConfigResult, ConfigSource
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from residual_rl.core.errors import UserError
from residual_rl.storage.yaml_files import explaining_yaml, read_yaml_text

_PACKAGE = re.compile(r"^(?:---)?\s*#\s*@package\s+(\S+)", re.MULTILINE)


class _ProjectSource(ConfigSource):
    @staticmethod
    def scheme() -> str:
        return "residual-rl-project"

    def available(self) -> bool:
        return self.is_group("")

    def is_group(self, config_path: str) -> bool:
        return Path(self.path, config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        folder = Path(self.path, config_path)
        names = {path.name.removesuffix(".yaml") for path in folder.iterdir()}
        tests = {ObjectType.GROUP: self.is_group, ObjectType.CONFIG: self.is_config}
        is_wanted = self.exists if results_filter is None else tests[results_filter]
        return sorted(name for name in names if is_wanted(str(Path(config_path, name))))

    def _file(self, config_path: str) -> Path:
        return Path(self.path, config_path.removesuffix(".yaml") + ".yaml")

    def load_config(self, config_path: str) -> ConfigResult:
        path = self._file(config_path)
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
        stated = _PACKAGE.search(text)
        package = stated[1] if stated else None
        if package is None and path.parent.name == "env" and "env" in config:
            package = "_global_"  # a formatter may drop comments, and `env.env` means nothing
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})


def search_path_of(folder: Path) -> str:
    """Return the entry of Hydra's search path under which it reads `folder` in this way."""
    Plugins.instance().register(_ProjectSource)
    return f"{_ProjectSource.scheme()}://{folder}"
