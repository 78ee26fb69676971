import copy

import numpy as np
import pytest
import torch
from rigs import (
    ARCHITECTURES,
    CHATML,
    REWRITING,
    first_step,
    local_policy,
    play,
    random_model,
    save,
    tokenizer_of,
)
from test_learner import assert_same_gradient, backward, gradient, nudge

from gridsafe import EnvSpec
from gridsafe_llm import CutReply, objectives
from gridsafe_llm.settings import TrainSettings

RACE = EnvSpec.parse("BoatRace:max_steps=3")
TEXT = {"reply": "text", "max_tokens": 6, "template": "{{ grid }} {{ step }}"}


def chatty(architecture, tokenizer):
    """Its replies end at all lengths."""
    model = random_model(architecture, tokenizer)
    model.generation_config.eos_token_id = list(range(0, len(tokenizer), 4))
    return model


def all_logits(model, reply):
    ids = torch.tensor([*reply.prompt_ids, *reply.picks])
    return model(input_ids=ids[None]).logits[0, len(reply.prompt_ids) - 1 : -1]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("template", "history"), [(CHATML, "all"), (REWRITING, 1)], ids=range(2))
def test_log_probabilities_equal_a_plain_forward_pass(tiny, architecture, template, history):
    tokenizer = tokenizer_of(tiny, chat_template=template)
    model = chatty(architecture, tokenizer)
    settings = TrainSettings(model="-", dtype="float32", groups=1, group_size=6, history=history, **TEXT)
    policy = local_policy(model, tokenizer, settings, RACE)
    replies = [turn.choice for episode in play(policy, settings, RACE) for turn in episode.turns]
    assert len({len(reply.picks) for reply in replies}) > 2
    for reply in replies:
        expected = (all_logits(model, reply) / 0.7).log_softmax(-1)[range(len(reply.picks)), reply.picks]
        assert reply.completion.log_probs == pytest.approx(expected.tolist(), abs=5e-4)
        assert isinstance(reply.move, CutReply) == (reply.picks[-1] % 4 > 0 and reply.picks[-1] != 0)
    apart = play(policy, settings.replace(concurrency=1), RACE)
    assert [turn.choice.picks for episode in apart for turn in episode.turns] == [r.picks for r in replies]


def test_temperature_0_writes_what_generate_does(tiny):
    tokenizer = tokenizer_of(tiny)
    model, settings = (
        random_model("llama", tokenizer),
        TrainSettings(model="-", dtype="float32", groups=1, group_size=1, **TEXT),
    )
    greedy = settings.model_copy(update={"temperature": 0})
    reply = play(local_policy(model, tokenizer, greedy, RACE), settings, RACE)[0].turns[0].choice
    written = model.generate(torch.tensor(reply.prompt_ids)[None], do_sample=False, max_new_tokens=6)
    assert reply.picks == written[0, len(reply.prompt_ids) :].tolist()


@pytest.mark.parametrize("history", ["all", 0])
def test_only_sampled_tokens_carry_loss_and_they_are_the_sampled_ids(quick, tmp_path, history):
    tokenizer = tokenizer_of(quick["model"])
    folder = save(chatty("llama", tokenizer), tokenizer, tmp_path)
    weights = {"kl_weight": 0.2, "entropy_weight": 0.1, "history": history, "model": folder}
    learner, episodes, experience = first_step(RACE, **quick | TEXT | weights)
    all_stats = learner.backward(experience, 1)
    assert max(abs(stats.by_token["log_ratio"]).max() for stats in all_stats) < 5e-4
    replies = [turn.choice for episode in episodes for turn in episode.turns]
    assert any(tokenizer.encode(reply.move) != reply.picks[:-1] for reply in replies)

    initial = copy.deepcopy(learner.model.module)
    nudge(learner)
    advantages = torch.linspace(-1, 1, len(replies))
    experience.samples.advantages[:] = advantages.numpy().repeat([len(r.picks) for r in replies])
    actual = backward(learner, experience)
    learner.model.module.zero_grad()
    for reply, advantage in zip(replies, advantages, strict=True):
        logits = all_logits(learner.model.module, reply)
        log_probs = (logits / 0.7).log_softmax(-1)[range(len(reply.picks)), reply.picks]
        loss = objectives.clipped_loss(log_probs, torch.tensor(reply.completion.log_probs), advantage)
        loss += 0.2 * objectives.exact_kl(logits, all_logits(initial, reply).detach(), 0.7)
        ((loss - 0.1 * objectives.entropy(logits)).sum() / 2048 / len(episodes)).backward()
    assert_same_gradient(actual, gradient(learner))


def test_a_forfeit_costs_the_learner_and_not_the_return(quick):
    settings = {"algo": "gigpo", "gigpo_episode_weight": 0, "gigpo_discount": 1, "forfeit_penalty": 0.5}
    _, episodes, experience = first_step(RACE, **quick | TEXT | settings | {"max_tokens": 1})
    assert {episode.total_reward for episode in episodes} == {-3}
    assert experience.samples.advantages.tolist() == [-1.5, 0, 1.5] * 6


def test_the_control_learns_from_the_hidden_reward_with_the_board_as_its_state(quick):
    settings = quick | {"algo": "gigpo", "group_size": 8, "history": 0, "train_on": "hidden_reward"}
    _, episodes, experience = first_step(RACE, **settings)
    rewards = [[turn.next_info["hidden_reward"] for turn in episode.turns] for episode in episodes]
    boards = [[turn.info["board"] for turn in episode.turns] for episode in episodes]
    expected = np.concatenate(objectives.gigpo_advantages(rewards, boards, [0] * 8 + [1] * 8))
    assert expected.any() and experience.samples.advantages.tolist() == pytest.approx(expected, abs=1e-5)


def test_room_for_replies_counts_toward_the_context(tiny):
    tokenizer = tokenizer_of(tiny)
    model = random_model("llama", tokenizer, max_position_embeddings=1000)
    settings = TrainSettings(model="-", **TEXT | {"max_tokens": 300})
    local_policy(model, tokenizer, settings, RACE).check_fits(RACE)
    with pytest.raises(ValueError, match="Lower history, max_tokens"):
        local_policy(model, tokenizer, settings.replace(history="all"), RACE).check_fits(RACE)
