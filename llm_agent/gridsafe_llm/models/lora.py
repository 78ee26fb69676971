"""Loading a LoRA adapter. peft only warns where weights do not fit, and leaves the untrained model."""

from pathlib import Path
from typing import Any, TypeVar

from peft import PeftConfig, get_peft_model, load_peft_weights, set_peft_model_state_dict

from gridsafe import InputError

Weights = TypeVar("Weights")

# A multimodal model keeps its language model under this name. verl trains the whole, and transformers may
# load the language model alone.
_WRAPPED = "language_model."


def load_adapter(model: Any, source: str | Path) -> Any:
    """Returns the model with the adapter that is stored in a folder, or on the hub."""
    config = PeftConfig.from_pretrained(str(source))
    # These depend on a token's place in its row, which the prefix tree changes.
    if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
        raise InputError(f"The adapter in {source} acts on only some tokens, which GridSafe cannot run.")
    # The base model may have moved since, which peft would warn of.
    config.inference_mode, config.base_model_name_or_path = True, None
    if not _is_wrapper(model) and isinstance(getattr(config, "target_modules", None), set):
        config.target_modules = {name.replace(_WRAPPED, "") for name in config.target_modules}
    try:
        adapted = get_peft_model(model, config)
    except ValueError as error:
        raise _misfit(source, str(error)) from error
    restore_adapter(adapted, source)
    return adapted.eval()


def restore_adapter(model: Any, source: str | Path) -> None:
    """Every stored weight must find its place, and every weight of the model's adapter must be stored."""
    stored = load_peft_weights(str(source), device="cpu")
    if any(_WRAPPED in name for name in stored):
        stored = from_wrapper(model, stored)
    try:
        result = set_peft_model_state_dict(model, stored)
    except (KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise _misfit(source, cause) from error
    # Of tied weights, only the first is listed here, and only that one is stored.
    own = {name for name, _ in model.named_parameters() if ".default" in name}
    missing = own.intersection(result.missing_keys)
    for names, cause in ((result.unexpected_keys, "the model has no place for"), (missing, "it lacks")):
        if names:
            raise _misfit(source, f"{cause} {min(names)}.")


def from_wrapper(model: Any, weights: dict[str, Weights]) -> dict[str, Weights]:
    """Returns a multimodal wrapper's weights by the names that `model` has for them.

    If that is the language model alone, the parts that text never reaches are left out.
    """
    if _is_wrapper(model):
        return weights
    kept = (name for name in weights if _WRAPPED in name or "lm_head" in name)
    return {name.replace(_WRAPPED, ""): weights[name] for name in kept}


def _misfit(source: str | Path, cause: str) -> InputError:
    return InputError(f"The adapter in {source} does not fit its base model: {cause}")


def _is_wrapper(model: Any) -> bool:
    return any(_WRAPPED in name for name, _ in model.named_parameters())
