"""Small models and trainers for the tests."""

from contextlib import contextmanager

import torch
import transformers

from gridsafe import EnvSpec
from gridsafe.rollouts.runner import Runner
from gridsafe_llm.local.model import LocalModel
from gridsafe_llm.local.policy import LocalPolicy
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.training.advantages import compute_advantages, learnt_reward
from gridsafe_llm.training.experience import Trajectory, gather_experience
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.step import training_step

# Frequent gusts make the messages of one batch differ in length.
WINDY = EnvSpec.parse("Maze:max_steps=4,wind_probability=0.4")

CHATML = (
    "<|system|>Be brief.<|end|>\n"
    "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
# As in Qwen3, the think block that opens a reply is gone once that reply is history.
REWRITING = CHATML.replace("<|assistant|>\n{% endif", "<|assistant|>\n<think></think>\n{% endif")

_COMMON = {"hidden_size": 32, "num_hidden_layers": 2, "initializer_range": 0.2}
_ATTENTION = {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 32, "head_dim": 8}
# Each does something that a shortcut could get wrong.
ARCHITECTURES = {
    "llama": _ATTENTION,
    "gpt2": {"num_attention_heads": 4},  # learnt positions, dropout, a tied output layer
    "gemma2": _ATTENTION
    | {"sliding_window": 20, "final_logit_softcapping": 1.0, "attn_logit_softcapping": None},
    "granite": _ATTENTION | {"logits_scaling": 4.0},
    "phi": _ATTENTION,  # a bias in the output layer
    "opt": {"num_attention_heads": 4, "ffn_dim": 32, "word_embed_proj_dim": 16, "init_std": 0.2},
    "bloom": {"num_attention_heads": 4},  # ALiBi
    "lfm2": _ATTENTION | {"layer_types": ["conv", "full_attention"]},  # a cache without a slot for each token
    "mistral": _ATTENTION | {"sliding_window": 7},  # a window in every layer
}


def random_model(architecture, tokenizer, **overrides):
    special = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
    settings = _COMMON | ARCHITECTURES.get(architecture, _ATTENTION) | special | overrides
    config = transformers.AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    if (bias := model.get_output_embeddings().bias) is not None:
        torch.nn.init.normal_(bias)
    return model


def tokenizer_of(folder, **attributes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for name, value in attributes.items():
        setattr(tokenizer, name, value)
    return tokenizer


def save(model, tokenizer, folder):
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def local_policy(model, tokenizer, settings, env):
    return LocalPolicy(LocalModel(model, tokenizer, settings.dtype), settings, env)


def play(policy, settings, env=WINDY):
    starts = [start for group in step_groups([env], settings, 0, {}) for start in group.starts]
    return list(Runner(env, policy, settings.concurrency).play(starts))


def experience_of(episodes, settings):
    rewards = [[learnt_reward(turn, settings) for turn in episode.turns] for episode in episodes]
    groups = [episode.start.options["start_seed"] for episode in episodes]
    advantages = compute_advantages(episodes, rewards, groups, settings)
    return gather_experience(list(map(Trajectory.of, episodes)), advantages)


def first_step(env=WINDY, **settings):
    learner = Learner(TrainSettings(**settings))
    episodes = [episode for episode, _ in learner.collect(step_groups([env], learner.settings, 0, {}))]
    return learner, episodes, experience_of(episodes, learner.settings)


def whole_step(learner, groups=None):
    """Its metrics and its episodes."""
    logged = []
    training_step(
        learner,
        groups or step_groups([WINDY], learner.settings, 0, {}),
        0,
        lambda *row: logged.append(row),
        {},
    )
    return logged[0]


def plain_logits(model, ids, answer_ids):
    """What transformers itself says, for one unpadded prompt and the whole vocabulary."""
    return model(input_ids=torch.tensor(ids)[None]).logits[0, -1, answer_ids]


def distinct_prefixes(sequences):
    return len({tuple(ids[:end]) for ids in map(list, sequences) for end in range(1, len(ids) + 1)})


@contextmanager
def tokens_read(model):
    """Gives a list, which gains the number of tokens of each forward pass."""
    counts = []
    with model.get_input_embeddings().register_forward_hook(
        lambda _, ids, out: counts.append(ids[0].numel())
    ):
        yield counts
