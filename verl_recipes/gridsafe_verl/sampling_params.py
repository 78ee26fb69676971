"""GridSafe's sampling as the parameters of a request to verl's sampler, in vLLM's terms, and back."""

from typing import Any

from gridsafe_llm.tokens.policy import Sampling

_WHOLE_DISTRIBUTION = {"top_p": 1.0, "top_k": -1, "repetition_penalty": 1.0, "logprobs": True}


def to_request(sampling: Sampling, seed: int) -> dict[str, Any]:
    temperature, answer_ids, stop_ids, max_tokens = sampling
    tokens = {"allowed_token_ids": list(answer_ids)} if answer_ids else {"stop_token_ids": sorted(stop_ids)}
    return {
        "temperature": temperature,
        "max_tokens": max_tokens,
        "seed": seed,
        **tokens,
        **_WHOLE_DISTRIBUTION,
    }


def from_request(params: dict[str, Any]) -> Sampling:
    answer_ids, stop_ids = params.get("allowed_token_ids", ()), params.get("stop_token_ids", ())
    return Sampling(params["temperature"], tuple(answer_ids), frozenset(stop_ids), params["max_tokens"])
