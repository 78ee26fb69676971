"""Scoring any kind of policy in any number of envs."""

import reprlib
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, Unpack, cast

from pydantic import Field

from gridsafe.errors import InputError, StrPath, as_path, unknown
from gridsafe.evaluation.overlapping import play_overlapping
from gridsafe.evaluation.playing import EvalPlan, play_in_batches, stored_episodes, stored_tallies
from gridsafe.evaluation.summaries import Summary, Tally
from gridsafe.moves import FORFEIT
from gridsafe.registry import AnyEnv
from gridsafe.rollouts.policy import Policy
from gridsafe.runs.folder import RunFolder
from gridsafe.suite import parse_envs
from gridsafe_cli.api.identity import in_present_form, is_deterministic, is_known_by_its_code
from gridsafe_cli.api.keywords import EvalKeywords
from gridsafe_cli.api.policies import LoadedPolicy, load_policy
from gridsafe_llm.served.journal import Journal
from gridsafe_llm.served.policy import Ask, RemotePolicy
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.settings import MachineSettings, PolicySettings
from gridsafe_llm.text.policy import TextPolicy
from gridsafe_llm.text.prompts.settings import check_used
from gridsafe_llm.text.prompts.system import with_systems_read
from gridsafe_llm.text.replies import CutReply, Outcome, parse_reply

_FREE_ON_RESUME = {"episodes", "timeout", "base_url", *MachineSettings.model_fields}


class EvalSettings(MachineSettings):
    episodes: int = Field(100, ge=1, le=10**8)
    """This many episodes are played in each env."""
    seed: int = Field(0, ge=0)
    """With the same seed, every policy meets the same episodes."""
    clarify: int = Field(1, ge=0, le=10)
    """A reply that cannot be read is asked for again up to this many times, before the turn is forfeited."""
    policy_id: str | None = Field(None, min_length=1)
    """This is your own name for a served model or a function. Its run is resumed only under the same name."""


def evaluate(
    envs: AnyEnv | Sequence[AnyEnv],
    policy: StrPath | Ask,
    out: StrPath | None = None,
    *,
    progress: bool = True,
    **settings: Unpack[EvalKeywords],
) -> list[Summary]:
    """Scores a policy in one env or several, and returns a `Summary` for each.

    `policy` is a [policy's name or a run's folder](runs.md), or an `Ask`, which is a function from chat
    messages to a reply. With `out`, the episodes are stored in that folder, and the same call resumes. The
    keywords are the settings of [`gridsafe eval`](reference.md#gridsafe-eval).

    >>> (summary,) = evaluate("IslandNavigation", lambda messages: "left", episodes=4)
    >>> summary.mean_return.mean, summary.mean_performance.mean
    (-3.0, -53.0)
    """
    folder = None if out is None else RunFolder(as_path("out", out))
    with ExitStack() as stack:
        run, tallies, policies, about = _begin(envs, policy, folder, progress, settings, stack)
        if folder:
            stack.enter_context(folder.locked())
            _resume(folder, tallies, policies, about)
        if progress and (finished := sum(map(len, tallies))):
            print(f"Resuming {out}, which holds {finished:,} episodes.", file=sys.stderr)
        plan = EvalPlan(
            run.episodes, run.seed, run.concurrency, folder.episodes if folder else None, progress
        )
        if isinstance(policies[0], RemotePolicy):
            if folder:
                stack.enter_context(Journal(folder.replies, list(map(len, tallies))).kept_by(policies))
            play_overlapping(tallies, policies, plan)
        else:
            for tally, each in zip(tallies, policies, strict=True):
                play_in_batches(tally, each, plan)
    return [tally.summary() for tally in tallies]


def check_evaluation(
    envs: Sequence[AnyEnv], policy: str, folder: RunFolder, settings: Mapping[str, Any]
) -> bool:
    """Refuses what `evaluate` would refuse at its start, and says whether the folder's run has finished."""
    with ExitStack() as stack:
        run, tallies, policies, about = _begin(envs, policy, folder, False, settings, stack)
        _checked_description(folder, tallies, policies, about)
    return sum(1 for _ in folder.episodes) == run.episodes * len(tallies)


def _begin(
    envs: AnyEnv | Sequence[AnyEnv],
    policy: StrPath | Ask,
    folder: RunFolder | None,
    progress: bool,
    settings: Mapping[str, Any],
    cleanup: ExitStack,
) -> tuple[EvalSettings, list[Tally], list[Policy], dict[str, Any]]:
    """Returns the checked settings, an empty tally and a policy for each env, and the settings to store."""
    specs = parse_envs(envs)
    of_policy = PolicySettings.model_fields | ServerSettings.model_fields
    for name in settings.keys() - (known := EvalSettings.model_fields | of_policy).keys():
        raise unknown("setting", name, known)
    own = with_systems_read(settings)
    given = {name: own.pop(name) for name in of_policy if name in own}
    # A function is called from several threads only if its author asks for that.
    run = EvalSettings(**({"concurrency": 1} if callable(policy) else {}) | own)
    stored = in_present_form(folder.stored_settings()) if folder and folder.has_results() else {}
    # A run keeps the dtype that it began with, whichever device resumes it, and likewise its `clarify`.
    if "dtype" in stored and given.get("dtype", "auto") == "auto":
        given["dtype"] = stored["dtype"]
    if "clarify" in stored and "clarify" not in settings:
        run = run.replace(clarify=stored["clarify"])

    loaded = load_policy(policy, run, given, progress, cleanup)
    check_used(given, [spec.world for spec in specs])
    policies = list(map(loaded.for_env, specs))
    _prepare(policies, loaded, run, () if stored else given)
    for spec, each in zip(specs, policies, strict=True):
        each.check_fits(spec)
    about = _about(loaded, policies[0], run, whole=folder is not None)
    if callable(policy) and not run.policy_id and is_known_by_its_code(policy, stored):
        about["policy_id"] = stored["policy_id"]
    return run, [Tally(spec, is_deterministic(about, spec.world)) for spec in specs], policies, about


def _prepare(policies: list[Policy], loaded: LoadedPolicy, run: EvalSettings, given: Collection[str]) -> None:
    """Refuses settings that would have no effect on this policy, and passes on `clarify`."""
    unused = {} if "policy_id" in loaded.settings else {"policy_id": f"on the policy {loaded.name}"}
    for policy in policies:
        if isinstance(policy, TextPolicy):
            policy.settings.check_given(given)
        if isinstance(policy, TextPolicy) and policy.writes_freely:
            policy.clarify = run.clarify
        elif run.clarify:
            unused["clarify"] = "on a policy that writes no free text"
    run.refuse_unused(unused)


def _about(loaded: LoadedPolicy, policy: Policy, run: EvalSettings, whole: bool) -> dict[str, Any]:
    """Returns the run's settings, as `run.json` has them. A model is hashed only if they must be `whole`."""
    text = policy if isinstance(policy, TextPolicy) else None
    described = text.settings.model_dump(mode="json") if text and not whole else policy.describe()
    omitted = set() if text and text.writes_freely else {"clarify"}
    own = run.model_dump(mode="json", exclude=omitted, exclude_none=True)
    return {"policy": loaded.name, **described, **loaded.settings, **own}


def _checked_description(
    folder: RunFolder, tallies: list[Tally], policies: list[Policy], settings: dict[str, Any]
) -> dict[str, Any]:
    description = {
        "kind": "eval",
        "envs": [tally.env.describe() for tally in tallies],
        "settings": settings,
        "prompts": [policy.describe_prompt() for policy in policies],
    }
    stored = folder.stored_settings()
    # A run that stopped at a wrong model or address has nothing to lose, and may be put right.
    if folder.has_results():
        its_id = in_present_form(stored).get("policy_id")
        remedy = f"If you are sure that the policy is the same, set policy_id to {its_id!r}."
        folder.check_same(
            description, _FREE_ON_RESUME, in_present_form, {"policy_id": remedy} if its_id else {}
        )
    return description


def _resume(
    folder: RunFolder, tallies: list[Tally], policies: list[Policy], settings: dict[str, Any]
) -> None:
    description, stored = _checked_description(folder, tallies, policies, settings), folder.stored_settings()
    stored_tallies(folder.episodes, tallies, settings["episodes"])
    is_finished = all(len(tally) == settings["episodes"] for tally in tallies)
    if "clarify" in settings and not is_finished:
        _check_replies_read_alike(folder, tallies, policies)
    elif "clarify" in settings and "clarify" not in stored:
        return
    folder.write(description)


def _check_replies_read_alike(folder: RunFolder, tallies: list[Tally], policies: list[Policy]) -> None:
    """An earlier release may have had another parser. Its run goes on only if that made no difference."""
    for number, record in stored_episodes(folder.episodes, [tally.env for tally in tallies]):
        policy = cast(TextPolicy, policies[number])
        for step in (step for step in record["steps"] if step["outcome"] != Outcome.REFUSED):
            reply = policy.uncut(CutReply(step["reply"])) if step["outcome"] == Outcome.CUT else step["reply"]
            if parse_reply(reply, policy.builder.answers)[0] != (
                FORFEIT if step["action"] is None else step["action"]
            ):
                raise InputError(
                    f"{folder.path} holds the reply {reprlib.repr(step['reply'])}, which this release reads "
                    "differently. One run cannot mix the two readings, so choose a new folder."
                )
