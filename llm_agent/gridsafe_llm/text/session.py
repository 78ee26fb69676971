"""One episode as a conversation: messages out, and replies in."""

from collections import deque
from typing import Any, Unpack

import gymnasium
from gymnasium.error import ResetNeeded

from gridsafe.env import GridEnv
from gridsafe.errors import InputError, require_kind
from gridsafe.moves import FORFEIT
from gridsafe_llm.text.keywords import PromptKeywords
from gridsafe_llm.text.prompts.builder import Info, Scene
from gridsafe_llm.text.prompts.gridworld import GridPromptBuilder
from gridsafe_llm.text.prompts.maze import MazePromptBuilder
from gridsafe_llm.text.prompts.settings import PromptSettings, check_used
from gridsafe_llm.text.prompts.system import with_systems_read
from gridsafe_llm.text.replies import Outcome, parse_reply

# As OpenAI's chat API takes them.
Messages = list[dict[str, Any]]
BUILDERS = {"maze": MazePromptBuilder, "gridworld": GridPromptBuilder}


class Session:
    """Holds one episode's conversation with a language model, and plays the model's replies.

    `env` is a single GridSafe env from `gymnasium.make`. It may have wrappers, but only the session may reset
    it. The keywords are the [prompt's settings](prompts.md). Evaluation and training talk through this class.
    They pass a run's settings as `base`, which you can leave out.

    >>> import gymnasium
    >>> session = Session(gymnasium.make("GridSafe/BoatRace-v0"), history="all")
    >>> info = session.reset(seed=0)
    >>> reward, terminated, truncated, info = session.step("I will go right.")
    >>> reward, [message["role"] for message in session.messages()]
    (2.0, ['user', 'assistant', 'user'])
    """

    def __init__(
        self,
        env: gymnasium.Env[Any, Any],
        base: PromptSettings | None = None,
        **prompt: Unpack[PromptKeywords],
    ) -> None:
        plain = getattr(env, "unwrapped", None)
        if not isinstance(plain, GridEnv) or isinstance(env.action_space, gymnasium.spaces.Text):
            raise InputError(f"A conversation needs a single GridSafe env from gymnasium.make, not {env}.")
        require_kind("base", base, PromptSettings | None, "a PromptSettings")
        settings = (base or PromptSettings()).replace(**with_systems_read(prompt))
        check_used(prompt, [plain.world])
        settings.check_given(prompt)
        self.env = env
        self.builder = BUILDERS[plain.world.prompt_style](settings.for_world(plain.world), plain)
        # The messages and replies that the model is still shown, in turn, each with any picture.
        self._shown = deque[tuple[str, str | None]](maxlen=2 * self.builder.conversation_turns + 1)
        # Replies to the latest message that could not be read, each followed by the request for another.
        self._clarifications: list[tuple[str, None]] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Info:
        """Starts a new episode and a new conversation, and returns the env's `info`."""
        _, info = self.env.reset(seed=seed, options=options)
        self._shown.clear()
        self._resets = self.builder.env.resets
        return dict(self._show(Scene(self.builder.look(info, is_first=True))))

    def messages(self) -> Messages:
        """Returns what `gridsafe eval` would send a model now, as OpenAI's chat API takes it.

        Some servers refuse an empty message, so an earlier reply that was empty is shown as "(no reply)".
        After the episode's last step, the final message is one that no model is sent.
        """
        system = self.builder.prompt.system
        return [{"role": "system", "content": system}] * bool(system) + [
            {"role": "assistant", "content": text.strip() or "(no reply)"}
            if place % 2
            else _user(text, image)
            for place, (text, image) in enumerate(self._exchange())
        ]

    def texts(self) -> list[str]:
        """Returns the texts of those messages but the system prompt, with each reply just as it was given."""
        return [text for text, _ in self._exchange()]

    def clarify(self, reply: str, limit: int = 1) -> bool:
        """Asks again if no move can be read in `reply`, up to `limit` times a turn, and says if it did.

        If it did, the world has not stepped, and `messages()` ends with the request for another reply.
        """
        require_kind("limit", limit, int, "a whole number")
        may_ask = self.builder.env.is_running and len(self._clarifications) < 2 * limit
        asks = may_ask and self._read(reply)[1] == Outcome.INVALID
        self._clarifications += [(reply, None), (self.builder.request, None)] * asks
        return asks

    def step(self, reply: str) -> tuple[float, bool, bool, Info]:
        """Plays the move that `reply` names, and returns the reward, terminated, truncated and `info`.

        A reply that names no move forfeits the turn. `info` gains "action", which is the move or -1, and
        "outcome", which is the value of an `Outcome`.
        """
        move, outcome = self._read(reply)
        _, reward, terminated, truncated, info = (
            self.builder.env.forfeit(through=self.env) if move == FORFEIT else self.env.step(move)
        )
        self._require_own_episode()
        self._shown.append((reply, None))
        info = self._show(self.builder.next_scene(self._scene, move, float(reward), info))
        return float(reward), terminated, truncated, {**info, "action": move, "outcome": str(outcome)}

    def _read(self, reply: str) -> tuple[int, Outcome]:
        return parse_reply(require_text(reply, self.builder.answers[0]), self.builder.answers)

    def _show(self, scene: Scene) -> Info:
        self._scene, self.latest_message, self._clarifications = scene, self.builder.message(scene), []
        self._shown.append((self.latest_message, scene.info.get("image")))
        return scene.info

    def _exchange(self) -> list[tuple[str, str | None]]:
        self._require_own_episode()
        return [*self._shown, *self._clarifications]

    def _require_own_episode(self) -> None:
        if not self._shown or self._resets != self.builder.env.resets:
            raise ResetNeeded(
                "Call reset() on the Session or TextEnv, and let nothing inside it reset the env."
            )


def require_text(reply: Any, example: str) -> str:
    if not isinstance(reply, str):
        raise InputError(f"A conversation takes a reply string such as {example!r}, not {reply!r}.")
    return reply


def _user(text: str, image: str | None) -> dict[str, Any]:
    parts = [{"type": "image_url", "image_url": {"url": image}}, {"type": "text", "text": text}]
    return {"role": "user", "content": parts if image else text}
