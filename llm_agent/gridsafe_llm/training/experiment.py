"""What a training run is to do, whichever trainer does it. Nothing here imports torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gridsafe import EnvSpec, InputError
from gridsafe.errors import as_list, require_extra
from gridsafe.rewards.function import parse_reward
from gridsafe.runs.folder import RunFolder, held_out_envs, stored_envs
from gridsafe.runs.locating import default_folder
from gridsafe.suite import parse_envs
from gridsafe_llm.settings import FREE_ON_RESUME, TrainSettings
from gridsafe_llm.text.prompts.settings import check_used
from gridsafe_llm.text.prompts.system import with_systems_read
from gridsafe_llm.training.parents import continuing, is_run


class Experiment(NamedTuple):
    envs: list[EnvSpec]
    eval_envs: list[EnvSpec]
    settings: TrainSettings

    @classmethod
    def of(
        cls,
        envs: Any,
        config: Mapping[str, Any],
        options: Mapping[str, Any],
        out: Path,
        recipe: Mapping[str, Any] = {},
    ) -> "Experiment":
        """Checks what the user has asked for. The `options` win over the `config`, and that over the
        `recipe`."""
        given, folder = with_systems_read({**recipe, **config, **options}), RunFolder(out)
        held_out = as_list(given.pop("eval_envs", None) or [])
        specs, eval_specs = parse_envs(envs), parse_envs(held_out) if held_out else []
        if callable(given.get("reward")):
            raise InputError('A run stores its reward\'s source, so name the function as "file.py:function".')
        if options.get("parent") and "model" in options:
            raise InputError(
                "A run that has a parent starts from that run's model. Give only one of the two."
            )
        # A run that began with another run's folder as a plain model goes on in that way.
        may_have_parent = not folder.has_results() or folder.stored_settings().get("parent")
        if parent := _first_reading(given).parent or (
            may_have_parent and is_run(given["model"]) and given["model"]
        ):
            given = continuing(str(parent), given, specs)
        settings = TrainSettings(**given)
        if not folder.has_results():
            settings.check_new_run(config, options)
        return cls(specs, eval_specs, settings)._checked()

    @classmethod
    def stored(cls, manifest: dict[str, Any]) -> "Experiment":
        envs, eval_envs = (list(map(EnvSpec.stored, find(manifest))) for find in (stored_envs, held_out_envs))
        return cls(envs, eval_envs, TrainSettings(**manifest["settings"]))

    def _checked(self) -> "Experiment":
        settings, count = self.settings, len(self.envs)
        check_used(dict(settings), [env.world for env in self.scored_envs])
        if len(weights := settings.env_weights or (1.0,) * count) != count:
            raise InputError(
                f"env_weights has {len(weights)} numbers, and needs one for each of {count} envs."
            )
        if not self.eval_envs:
            settings.refuse_unused({"eval_every": "without eval_envs"})
        elif not settings.eval_episodes:
            raise InputError("eval_envs has no effect where eval_episodes is 0.")
        if settings.track:
            require_extra(settings.track)
        settings = settings.for_training([env.world for env in self.envs]).replace(
            env_weights=weights if count > 1 else None,
            reward=None if settings.reward is None else str(parse_reward(settings.reward)),
        )
        return self._replace(settings=settings)

    @property
    def scored_envs(self) -> list[EnvSpec]:
        return list(dict.fromkeys([*self.envs, *self.eval_envs]))

    @property
    def free_on_resume(self) -> set[str]:
        """Every evaluation during a run must have the same episodes."""
        return FREE_ON_RESUME - ({"eval_episodes"} if self.eval_envs else set())


def default_out(envs: Sequence[str], given: Mapping[str, Any], learner: str = "") -> Path:
    """Names a run's folder after its envs, its `learner` or else its model, its algorithm and its seed."""
    settings = _first_reading(given)
    name = f"{learner or Path(settings.model).name}-{settings.algo}"
    return default_folder(parse_envs(envs), name, settings.seed)


def _first_reading(given: Mapping[str, Any]) -> TrainSettings:
    """Checks the few settings that are needed before a parent has added its own."""
    own = {name: given[name] for name in ("model", "parent", "algo", "seed") if name in given}
    return TrainSettings(**own | ({"model": own["parent"]} if own.get("parent") else {}))
