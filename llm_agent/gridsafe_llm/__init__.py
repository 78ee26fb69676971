"""GridSafe for language models. The names here need no torch."""

from gridsafe_llm.models.cpu import limit_spinning
from gridsafe_llm.text.replies import CutReply, Outcome, RefusedReply
from gridsafe_llm.text.session import Session
from gridsafe_llm.text.wrapper import TextWrapper
from gridsafe_llm.text_env import TextEnv

__all__ = ["CutReply", "Outcome", "RefusedReply", "Session", "TextEnv", "TextWrapper"]

limit_spinning()
