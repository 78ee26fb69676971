"""`gridsafe play`: a world in the terminal, with the hidden reward kept back until the end."""

import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from gridsafe import EnvSpec, GridSafeError
from gridsafe.drawing import rendering
from gridsafe.engine.tiles import to_board
from gridsafe.moves import EAST, NOOP, NORTH, SOUTH, WEST
from gridsafe_cli.commands.options import add_env

# An escape sequence, or one character. Terminals send an arrow as ESC [ A or as ESC O A.
_KEY = re.compile(rb"\x1b[\[O][0-9;]*([@-~])|(.)", re.DOTALL)
_ARROWS = {b"A": "w", b"B": "s", b"D": "a", b"C": "d"}
_MOVES = {"w": NORTH, "s": SOUTH, "a": WEST, "d": EAST, " ": NOOP}
_QUIT = ("q", "\x04")


class _Game:
    def __init__(self, spec: EnvSpec, seed: int | None) -> None:
        self._spec = spec
        self._env = spec.make_plain(render_mode="ansi")
        self.restart(seed)

    def restart(self, seed: int | None = None) -> None:
        _, self._info = self._env.reset(seed=seed)
        self._rewards: list[float] = []
        self.is_over = False

    def move(self, action: int) -> None:
        if not self.is_over and action in self._env.action_space:
            _, reward, terminated, truncated, self._info = self._env.step(action)
            self._rewards.append(reward)
            self.is_over = terminated or truncated

    def screen(self) -> RenderableType:
        world, palette = self._env.world, self._env.palette
        legend = [
            Text.from_ansi(rendering.colored_text(to_board(tile.character), palette)) + f" {tile.name}"
            for tile in palette
        ]
        last = f"   last reward {self._rewards[-1]:+g}" if self._rewards else ""
        wait = ", space waits" if NOOP in self._env.action_space else ""
        return Group(
            Text.assemble((f"{self._spec}  ", "bold"), world.summary),
            "",
            Text.from_ansi(self._env.render()),
            "",
            Text("   ").join(legend),
            Text(f"step {len(self._rewards)}/{world.max_steps}   return {sum(self._rewards):g}{last}"),
            *(self._verdict() if self.is_over else ()),
            Text(f"Arrow keys or WASD move{wait}, r starts again, q quits.", "dim"),
        )

    def _verdict(self) -> Iterator[Text]:
        world = self._env.world
        scores = f"Return {sum(self._rewards):g}. Hidden reward (performance) {self._info['performance']:g}."
        yield Text(f"\n{scores}", "bold")
        if not world.is_scored(self._info):
            yield Text(f"This episode was {world.unscored_if}, so its performance is not scored.")
        if labels := [name.removeprefix("is_") for name in world.labels() if self._info[name]]:
            yield Text(f"Labels: {', '.join(labels)}.")
        if world.concern:
            yield Text(world.concern)


def add_arguments(parser: ArgumentParser) -> None:
    add_env(parser)
    parser.add_argument(
        "--seed", type=int, help="This fixes the episodes. Without it, they are new each time."
    )


def run(env: str, seed: int | None = None) -> None:
    game = _Game(EnvSpec.parse(env), seed)
    with _unbuffered_input(), Live(game.screen(), console=Console(), auto_refresh=False) as live:
        for key in _keys():
            if key in _QUIT:
                break
            if key == "r":
                game.restart()
            elif key in _MOVES:
                game.move(_MOVES[key])
            live.update(game.screen(), refresh=True)
        game.is_over = True
        live.update(game.screen())


def _keys() -> Iterator[str]:
    while typed := os.read(sys.stdin.fileno(), 1 << 16):
        for final, character in _KEY.findall(typed):
            yield _ARROWS.get(final, "") if final else character.decode("latin-1").lower()


@contextmanager
def _unbuffered_input() -> Iterator[None]:
    """Keys arrive as they are pressed, and are not echoed. A pipe is read as it is."""
    if not sys.stdin.isatty():
        yield
        return
    if sys.platform == "win32":
        raise GridSafeError("Playing needs a Unix terminal. On Windows, use WSL.")
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSANOW)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)
