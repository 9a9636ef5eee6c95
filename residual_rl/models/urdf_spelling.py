"""A URDF's slips of the pen, which PyBullet reads past and MuJoCo does not."""

import re
from xml.etree.ElementTree import Element

from residual_rl.models.repairs import Repairs

# How many numbers each attribute holds.
_COUNTS = {
    **dict.fromkeys(("xyz", "rpy", "size", "scale"), 3),
    **dict.fromkeys(
        ("value", "radius", "length", "damping", "friction", "multiplier", "offset"), 1
    ),
    **dict.fromkeys(("lower", "upper", "effort", "velocity"), 1),
    **dict.fromkeys(("soft_lower_limit", "soft_upper_limit"), 1),
    **dict.fromkeys(("ixx", "ixy", "ixz", "iyy", "iyz", "izz"), 1),
}
_NUMERIC = (
    *("origin", "axis", "mass", "inertia", "limit", "dynamics", "mimic", "safety_controller"),
    *("box", "sphere", "cylinder", "capsule", "mesh"),
)
_SINGLE = (*_NUMERIC, "parent", "child", "inertial", "geometry", "material")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf(?:inity)?)"


def correct_spelling(robot: Element, repairs: Repairs) -> None:
    """Rewrite the numbers of each link and joint plainly, and drop repeated elements."""
    for part in [*robot.findall("link"), *robot.findall("joint")]:
        name = part.get("name", "")
        for element in list(part.iter()):
            for tag in _SINGLE:
                for repeat in element.findall(tag)[1:]:
                    element.remove(repeat)
                    repairs[f"took the first of several <{tag}> in"].append(name)
            for key in element.attrib.keys() & _COUNTS.keys() if element.tag in _NUMERIC else ():
                given = element.attrib.pop(key)
                numbers = _numbers(given, key)
                if numbers is None:
                    raise ValueError(
                        f"<{element.tag}> of '{name}' has {key}=\"{given:.60}\", which is not "
                        + ("a number" if _COUNTS[key] == 1 else "three numbers")
                    )
                if numbers:
                    element.set(key, " ".join(numbers))
                if numbers != given.split():
                    misspelled = f'{key}="{given:.60}" as "{" ".join(numbers)}" in {name}'
                    repairs["read misspelled numbers"].append(misspelled)


def _numbers(given: str, key: str) -> list[str] | None:
    """Commas are decimal marks if spaces alone part the text into as many numbers as it needs."""
    count = _COUNTS[key]
    text = given.replace("\N{MINUS SIGN}", "-")
    words = text.split()
    if len(words) == count and all(re.fullmatch(r"[^,.]*\d(,\d[^,.]*)?", word) for word in words):
        words = [word.replace(",", ".") for word in words]
    elif count > 1:
        words = text.replace(",", " ").split()
    words = [re.sub(r"(\.\d+)\.$", r"\1", word) for word in words]
    if not all(re.fullmatch(_NUMBER, word, re.IGNORECASE | re.ASCII) for word in words):
        return None
    if key == "scale" and len(words) == 1:
        return 3 * words
    # A fourth number that only repeats the third, or is zero, changes nothing by going.
    if count == 3 and len(words) == 4 and float(words[3]) in (0.0, float(words[2])):
        return words[:3]
    return words if len(words) in (0, count) else None
