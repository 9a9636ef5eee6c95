"""Random patterns for the surfaces behind what a camera should find."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array

TEXTURES = 96
_SIDE = 32


def pattern(random: np.random.Generator) -> Array:
    """Return stripes, checks, blotches or a plain colour, as (side, side, 3) bytes."""
    places = np.indices((_SIDE, _SIDE)) * (2 * np.pi / _SIDE)
    waves = np.sin(
        np.tensordot(random.integers(-4, 5, (4, 2)), places, 1) + random.uniform(0, 7, (4, 1, 1))
    )
    blends = (waves[0] > 0, waves[0] * waves[1] > 0, 0.5 + waves.sum(axis=0) / 8, 0 * waves[0])
    blend = blends[random.integers(len(blends))][..., None]
    one = random.uniform(70, 255, 3)
    other = np.clip(one + random.uniform(-90, 90, 3), 50, 255)
    return (one + blend * (other - one)).astype(np.uint8)


def textured(source: mujoco.MjSpec, texture_set: int) -> tuple[mujoco.MjModel, Array]:
    """Return the model with a material for each pattern of the set, and those materials."""
    spec = source.copy()
    random = np.random.default_rng(texture_set)
    names = [f"pattern_{number}" for number in range(TEXTURES)]
    for name in names:
        kind = mujoco.mjtTexture.mjTEXTURE_CUBE
        texture = spec.add_texture(name=name, type=kind, width=_SIDE, height=6 * _SIDE)
        texture.data = np.tile(pattern(random), (6, 1, 1)).tobytes()
        material = spec.add_material(name=name, specular=0.0)
        material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    for light in list(spec.lights):
        spec.delete(light)
    spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, specular=[0, 0, 0])
    model = spec.compile()
    return model, np.array([model.material(name).id for name in names])
