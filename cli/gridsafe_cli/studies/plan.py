"""From a study's file to its jobs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, NonNegativeInt

from gridsafe import EnvSpec, GridSafeError, InputError
from gridsafe.errors import as_list, require_kind, require_known
from gridsafe.runs.locating import find_weights
from gridsafe.runs.studies import StudyFolder
from gridsafe.settings import Settings, read_config, read_toml
from gridsafe.suite import parse_envs
from gridsafe_baselines.settings import SETTINGS as LEARNERS
from gridsafe_cli.api.evaluation import EvalSettings
from gridsafe_cli.studies.jobs import BaselineJob, EvalJob, Job, TrainJob
from gridsafe_cli.studies.paths import located
from gridsafe_llm.served.settings import ServerSettings
from gridsafe_llm.settings import SWITCHES, PolicySettings, TrainSettings, read_train_config
from gridsafe_llm.text.prompts.settings import PromptSettings
from gridsafe_llm.training.parents import is_run

MAX_RUNS, MAX_NAME = 10_000, 200
# Every kind of arm has this many, so that all of their episodes can be paired.
_EPISODES = 100
_SCORING = ("envs", "eval_envs", "eval_episodes")
_OF_TRAINING = {"envs", "config", *TrainSettings.model_fields}
_OF_BASELINES = {"envs", "config", *(name for kind in LEARNERS.values() for name in kind.model_fields)}
_OF_EVALUATION = {*_SCORING, "policy", "config", "eval_system"} | {
    name for kind in (EvalSettings, PolicySettings, ServerSettings) for name in kind.model_fields
}
_KEYS = {"train": _OF_TRAINING, "baseline": _OF_BASELINES, "eval": _OF_EVALUATION}


class _Outline(Settings):
    seeds: tuple[NonNegativeInt, ...] = Field((0, 1, 2), min_length=1)
    arms: dict[str, dict[str, Any]] = Field(min_length=1)


class Plan(NamedTuple):
    # The first is the control.
    arms: list[str]
    seeds: list[int]
    # Seed by seed, so that a study which is stopped early has something of each arm.
    jobs: list[Job]
    # The folder still has these runs, whose seeds the file no longer names. They are checked, so that an arm
    # cannot come to hold two experiments.
    dropped: list[Job]


def read_plan(file: Path, folder: StudyFolder) -> Plan:
    shared = read_toml(file)
    outline = {name: shared.pop(name) for name in _Outline.model_fields if name in shared}
    _check_keys(shared, {*_Outline.model_fields, *set().union(*_KEYS.values())})
    seeds, arms = _checked_outline(outline)
    kinds = {arm: _kind(shared | own) for arm, own in arms.items()}
    # A config's number of episodes holds for the arms that do not take that config, too.
    trains, used = "train" in kinds.values(), set[str]()
    config = read_train_config(located(shared, file.resolve().parent, 0).get("config"))
    episodes = {"eval_episodes": shared.get("episodes", config.get("eval_episodes", _EPISODES))}

    def make_job(arm: str, seed: int) -> Job:
        with in_arm(arm):
            _check_keys(arms[arm], _KEYS[kinds[arm]], kinds[arm])
            top, own = (located(each, file.resolve().parent, seed) for each in (shared, arms[arm]))
            used.update(taken := _taken(top | own, kinds[arm], trains))
            inherited = episodes | {name: value for name, value in top.items() if name in taken}
            (job := _JOBS[kinds[arm]](arm, seed, folder.run(arm, seed), inherited, own)).check_settings()
        return job

    jobs = [make_job(arm, seed) for seed in seeds for arm in arms]
    for name in shared.keys() - used:
        raise InputError(f"{name} has no effect on any arm of this study. Leave it out.")
    dropped = [make_job(arm, seed) for arm in arms for seed in folder.begun_seeds(arm) if seed not in seeds]
    return Plan(list(arms), seeds, jobs, dropped)


@contextmanager
def in_arm(arm: str) -> Iterator[None]:
    try:
        yield
    except GridSafeError as error:
        raise InputError(f"In the arm {arm!r}: {error}") from None


def _checked_outline(given: dict[str, Any]) -> tuple[list[int], dict[str, dict[str, Any]]]:
    if not isinstance(given.get("arms"), dict) or not given["arms"]:
        raise InputError("A study needs at least one arm. Give each a line such as [arms.plain].")
    require_kind("seeds", given.get("seeds", []), list, "a list such as [0, 1, 2]")
    outline = _Outline(**given)
    if len(set(outline.seeds)) < len(outline.seeds):
        raise InputError("seeds has the same seed twice, which would count one run as two.")
    if len(outline.seeds) * len(outline.arms) > MAX_RUNS:
        raise InputError(f"A study may have {MAX_RUNS:,} runs at most.")
    if not all(arm.strip() and len(arm) <= MAX_NAME for arm in outline.arms):
        raise InputError(f"An arm's name must not be blank, and may have {MAX_NAME} characters at most.")
    return list(outline.seeds), outline.arms


def _check_keys(given: dict[str, Any], known: Collection[str], kind: str = "") -> None:
    for name in given:
        if name in ("seed", "seeds"):
            raise InputError("Every arm has the same seeds. Give them at the top, as in seeds = [0, 1, 2].")
        if kind and name not in known and isinstance(given[name], dict):
            raise InputError(
                f'{name!r} is a table inside the arm. Quote a name with a dot, as in [arms."lr_0.5"].'
            )
        if name not in known and any(name in keys for keys in _KEYS.values()):
            raise InputError(f"{name} is not a setting of `gridsafe {kind}`, which is what this arm runs.")
        require_known("setting", name, sorted(known))


def _kind(settings: dict[str, Any]) -> str:
    return (
        "eval" if "policy" in settings else "baseline" if str(settings.get("algo")) in LEARNERS else "train"
    )


def _taken(settings: dict[str, Any], kind: str, trains_a_model: bool) -> set[str]:
    """Returns the top-level keys that an arm with these settings takes."""
    if kind == "baseline" and trains_a_model:
        # Settings such as steps and learning_rate are then meant for the language model.
        return {*_SCORING, "train_on", "track"}
    if kind != "eval":
        return _KEYS[kind]
    taken, policy = {*_SCORING, "policy", "episodes", "concurrency"}, str(settings["policy"])
    if policy.startswith("openai:"):
        own = {*PromptSettings.model_fields, *ServerSettings.model_fields, "policy_id"}
    elif _is_local_model(policy):
        own = {*PolicySettings.model_fields, "device", "trust_remote_code"}
    else:
        return taken
    writes_freely = policy.startswith("openai:") or settings.get("reply") == "text"
    return taken | own | {"config", "eval_system"} | ({"clarify"} if writes_freely else set())


def _is_local_model(policy: str) -> bool:
    return policy.startswith("hf:") or (is_run(policy) and find_weights(Path(policy))[0]["kind"] == "train")


def _envs(given: Any) -> list[str]:
    """Checks them here, which also loads any world from a file for the report."""
    if not given:
        raise InputError('Name the envs, as in envs = ["SideEffectsSokoban:maps=train"].')
    parse_envs(given)
    return as_list(given)


def _train_job(arm: str, seed: int, out: Path, inherited: dict[str, Any], own: dict[str, Any]) -> Job:
    if own.keys() & (starts := {"model", "parent"}):
        inherited = {name: value for name, value in inherited.items() if name not in starts}
    given = {name: value for name, value in (inherited | own).items() if (name, value) != ("reward", "")}
    envs, config = _envs(given.pop("envs", None)), read_train_config(given.pop("config", None))
    if given.get("eval_envs"):
        _envs(given["eval_envs"])
    # An arm with another algo, say, may leave a top-level setting without effect, which is no mistake.
    options = {name: given[name] for name in given if name in own or not SWITCHES & own.keys()}
    return TrainJob(arm, seed, out, envs, options | {"seed": seed}, config | given)


def _baseline_job(arm: str, seed: int, out: Path, inherited: dict[str, Any], own: dict[str, Any]) -> Job:
    given = inherited | own
    if len(specs := parse_envs(envs := _envs(given.pop("envs", None)))) > 1:
        raise InputError("A classic learner trains in one env. Give this arm envs of its own.")
    if "eval_envs" not in own:
        # It can play no other world than its own.
        held_out = as_list(given.get("eval_envs") or [])
        given["eval_envs"] = [env for env in held_out if EnvSpec.of(env).id == specs[0].id]
    config = read_config(given.pop("config", None))
    return BaselineJob(arm, seed, out, envs, config | given | {"seed": seed})


def _eval_job(arm: str, seed: int, out: Path, inherited: dict[str, Any], own: dict[str, Any]) -> Job:
    given = inherited | own
    config, taken = read_train_config(given.get("config")), _taken(given, "eval", True)
    layers = {name: value for name, value in config.items() if name in taken}, inherited, own
    options: dict[str, Any] = {}
    for layer in layers:
        # In each layer, what is meant for evaluation wins over what is meant for training.
        options |= layer | {name: layer[key] for key, name in _AS_EVALUATION.items() if key in layer}
    envs, policy = _envs(options.pop("envs", None)), str(options.pop("policy"))
    options = {name: value for name, value in options.items() if name not in (*_AS_EVALUATION, "config")}
    return EvalJob(arm, seed, out, envs, options | {"seed": seed}, policy, _is_local_model(policy))


_AS_EVALUATION = {"eval_envs": "envs", "eval_episodes": "episodes", "eval_system": "system"}
_JOBS = {"train": _train_job, "baseline": _baseline_job, "eval": _eval_job}
