"""A window in which a person drives with a keyboard or a gamepad. They act as the actor would."""

import os
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.data.formats.hdf5 import INSTALL

SIZE = (640, 480)
_DEAD_ZONE = 0.1
_KEY_RISE = 0.25  # in each step that a key is held, so that a tap is a small move
_DISPLAYS = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")


class Discarded(Exception):
    """The person threw this episode away."""


class Finished(Exception):
    """The person wants to stop."""


class Window:
    """entries: those of the residual. `keys` has two letters for each, and `axes` a stick's axis.

    Axes count from 1, and a negative one is reversed. With no `axes`, the keyboard drives.
    """

    def __init__(
        self, entries: Sequence[str], keys: Sequence[str], axes: Sequence[int], step_s: float
    ) -> None:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        # Or the window would take the OpenGL context from under the simulation's renderer.
        os.environ.setdefault("SDL_FRAMEBUFFER_ACCELERATION", "0")
        self._pygame = pygame = needed("pygame", "recording from a person", INSTALL)
        setting, given = ("axes", axes) if axes else ("keys", keys)
        if len(given) < len(entries) or 0 in axes or any(len(pair) != 2 for pair in keys):
            each = "an axis, counted from 1," if axes else "two letters"
            raise UserError(f"{setting}= needs {each} for each of {', '.join(entries)}")
        self._keys = [pair.lower() for pair in keys]
        self._axes = axes[: len(entries)]
        self._size = len(entries)
        self._step_s = step_s
        self._held = set[int]()
        self._pressed = np.zeros(len(entries))
        try:
            if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAYS)):
                raise pygame.error("there is no display")
            pygame.display.init()
            self._screen = pygame.display.set_mode(SIZE)
        except pygame.error as error:
            raise UserError(f"cannot open a window: {error}. Record on a desktop") from None
        pygame.font.init()
        self._pad = self._open_pad() if axes else None
        self._clock = pygame.time.Clock()
        self._font = pygame.font.Font(None, 24)
        controls = [f"axis {abs(a)}" for a in axes] or ["/".join(k.upper()) for k in self._keys]
        self._help = "   ".join(f"{e} {c}" for e, c in zip(entries, controls, strict=False))

    def _open_pad(self) -> Any:
        joystick = self._pygame.joystick
        joystick.init()
        if not joystick.get_count():
            raise UserError("found no gamepad; plug one in, or use record=keyboard")
        pad = joystick.Joystick(0)
        if max(map(abs, self._axes)) > pad.get_numaxes():
            raise UserError(
                f"this gamepad has {pad.get_numaxes()} axes; choose among them with axes="
            )
        return pad

    def wait_for_start(self, frame: Array, title: str) -> None:
        """Show a frame of (height, width, 3) bytes until the person starts the episode."""
        while not self._show(frame, f"{title}: Space or a button starts, Esc ends"):
            pass

    def ask(self, frame: Array) -> Array:
        """Show a step, wait out its time, and return the person's input, from -1 to 1."""
        self._show(frame, "Backspace discards this episode")
        if self._pad is None:
            down = [[ord(key) in self._held for key in pair] for pair in self._keys[: self._size]]
            way = np.array(down, dtype=float) @ [1.0, -1.0]
            self._pressed = way * np.minimum(np.maximum(way * self._pressed, 0.0) + _KEY_RISE, 1.0)
            return self._pressed
        values = np.sign(self._axes) * [self._pad.get_axis(abs(axis) - 1) for axis in self._axes]
        return np.sign(values) * np.maximum(np.abs(values) - _DEAD_ZONE, 0.0) / (1 - _DEAD_ZONE)

    def _show(self, frame: Array, message: str) -> bool:
        """Return whether the person asked to start."""
        pygame = self._pygame
        start = False
        self._screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
        for row, line in enumerate((message, self._help)):
            self._screen.blit(self._font.render(line, True, "black", "white"), (8, 8 + 24 * row))
        pygame.display.flip()
        self._clock.tick(1 / self._step_s)
        for event in pygame.event.get():
            key = event.key if event.type == pygame.KEYDOWN else None
            if event.type == pygame.QUIT or key == pygame.K_ESCAPE:
                raise Finished
            if key == pygame.K_BACKSPACE:
                raise Discarded
            if event.type == pygame.KEYUP:
                self._held.discard(event.key)
            elif key is not None:
                self._held.add(key)
            start |= key == pygame.K_SPACE or event.type == pygame.JOYBUTTONDOWN
        return start

    def close(self) -> None:
        """Close the window."""
        self._pygame.quit()
