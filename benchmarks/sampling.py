"""32 replies each gain a token, from a vocabulary of 151,936.

The model is randomly initialised, with the shape of Qwen3-0.6B, the smallest of its family. The peer is
`torch.multinomial` on a softmax, as transformers' `generate` samples.
"""

from common import print_row, print_section, use_one_core

use_one_core()

import torch
from transformers import AutoModelForCausalLM, Qwen3Config

from gridsafe_llm.forward.answer_model import AnswerModel
from gridsafe_llm.models.loading import choose_dtype
from step_cost import qwen3_shape, time_token


def main() -> None:
    print_section("Sampling free text", __doc__)
    dtype = choose_dtype("auto", torch.device("cpu"))
    shape = qwen3_shape(151_936, 28, 1024, 3072, 16, 128) | {"num_key_value_heads": 8}
    config = Qwen3Config(**shape, tie_word_embeddings=True)
    cost = time_token(AnswerModel(AutoModelForCausalLM.from_config(config, dtype=dtype).eval(), (), dtype))
    ours, peer = (f"{1000 * seconds:.0f} ms" for seconds in (cost.sampling, cost.multinomial))
    print_row("One token for each reply", ours, peer, cost.multinomial / cost.sampling, "2x")
    print(f"\nThat is {cost.sampling / cost.forward:.1%} of the forward pass, where the target is under 10%.")


if __name__ == "__main__":
    main()
