"""Whose episodes an evaluation's folder holds, and how its stored settings are read today."""

import inspect
import secrets
from types import ModuleType
from typing import Any

from gridsafe.engine.fingerprints import Fingerprint
from gridsafe.engine.world import World
from gridsafe.rollouts.scripted import DETERMINISTIC_SCRIPTS
from gridsafe.runs.folder import short_hash
from gridsafe.solver.solution import AIMS
from gridsafe_llm.served.policy import Ask
from gridsafe_llm.served.settings import server_id, stored_form
from gridsafe_llm.text.prompts.settings import STYLES


def function_id(function: Ask) -> str:
    """Returns a hash of the function and of all that it can read, or a new id if that cannot be known."""
    reached = Fingerprint(function, only_if_complete=True)
    return reached.digest if reached.is_complete else f"unknown-{secrets.token_hex(3)}"


def is_known_by_its_code(function: Ask, stored: dict[str, Any]) -> bool:
    """The first releases stored a hash of a function's own code, which is all there is to some functions."""
    if not inspect.isfunction(function):
        return False
    code = function.__code__
    constants = [value for value in code.co_consts if isinstance(value, str | int | float)]
    if stored.get("policy_id") != short_hash(code.co_code + ascii((constants, code.co_names)).encode()):
        return False
    return (
        len(constants) + (None in code.co_consts) == len(code.co_consts)
        and not (function.__closure__ or function.__defaults__ or function.__kwdefaults__)
        and all(isinstance(value, ModuleType) for value in inspect.getclosurevars(function).globals.values())
        and Fingerprint(function, only_if_complete=True).is_complete
    )


def in_present_form(settings: dict[str, Any]) -> dict[str, Any]:
    """Returns an evaluation's stored settings, as this release would have stored them."""
    settings, policy = dict(settings), settings.get("policy", "")
    if policy.startswith("openai:"):
        settings = {"policy_id": server_id(settings["base_url"])} | stored_form(settings)
    elif policy.startswith("python:"):
        settings.setdefault("policy_id", settings.pop("code", None) or "unknown")
    if "policy_id" in settings or (policy and settings.get("reply") == "text"):
        settings.setdefault("clarify", 0)
    return settings


def is_deterministic(settings: dict[str, Any], world: World) -> bool:
    """Says whether a run's policy draws no chance.

    Nothing is known of a server or a function, even at temperature 0.
    """
    is_greedy_model = "policy_id" not in settings and settings.get("temperature") == 0
    has_one_prompt = (
        settings.get("shuffle") == "none" or "shuffle" not in STYLES[world.prompt_style].settings.model_fields
    )
    return settings.get("policy") in (*DETERMINISTIC_SCRIPTS, *AIMS) or (is_greedy_model and has_one_prompt)
