import re
import tomllib

from tests.manual import ROOT

FULL, LIGHT = (
    tomllib.loads((ROOT / folder / "pyproject.toml").read_text()) for folder in (".", "light")
)


def names(requirements):
    return {re.match(r"[\w-]+", one)[0] for one in requirements}


def test_the_light_package_with_train_lacks_only_pybullet():
    full, light = FULL["project"], LIGHT["project"]
    extras = dict(light["optional-dependencies"])
    both = {*light["dependencies"], *extras.pop("train")}
    assert names(both ^ set(full["dependencies"])) == {"pybullet"}
    assert extras.items() <= full["optional-dependencies"].items()
    assert "torch" not in names(light["dependencies"])
    for key in ("version", "requires-python", "scripts", "license"):
        assert light[key] == full[key]


def test_both_packages_hold_the_same_files():
    full, light = (one["tool"]["setuptools"] for one in (FULL, LIGHT))
    assert light["package-data"] == full["package-data"]
    assert light["packages"]["find"]["include"] == full["packages"]["find"]["include"]
    assert light["package-dir"] == {name: f"../{at}" for name, at in full["package-dir"].items()}
