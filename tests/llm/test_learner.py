import copy

import pytest
import torch
from rigs import (
    ARCHITECTURES,
    CHATML,
    REWRITING,
    WINDY,
    distinct_prefixes,
    experience_of,
    first_step,
    plain_logits,
    random_model,
    save,
    tokenizer_of,
    tokens_read,
    whole_step,
)

from gridsafe import EnvSpec
from gridsafe_llm import objectives
from gridsafe_llm.settings import TrainSettings
from gridsafe_llm.tokens.policy import sampled
from gridsafe_llm.training.groups import step_groups
from gridsafe_llm.training.learner import Learner
from gridsafe_llm.training.loss import batch_loss


def gradient(learner):
    return torch.cat([weights.grad.flatten() for weights in learner.model.parameters])


def backward(learner, experience, schedule=1.0):
    learner.model.module.zero_grad()
    list(learner.backward(experience, schedule))
    return gradient(learner)


def assert_same_gradient(actual, expected):
    assert expected.norm() > 0
    assert (actual - expected).norm() / expected.norm() < 1e-4


def nudge(learner):
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weights in learner.model.parameters:
            weights += 0.003 * torch.randn(weights.shape, generator=generator)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("lora_rank", [0, 4])
def test_at_the_first_update_the_trainers_log_probabilities_are_the_samplers(
    quick, tmp_path, architecture, lora_rank
):
    tokenizer = tokenizer_of(quick["model"])
    folder = save(random_model(architecture, tokenizer), tokenizer, tmp_path)
    learner, *_ = first_step(**quick | {"model": folder, "lora_rank": lora_rank})
    stats = whole_step(learner)[0]
    assert stats["log_prob_gap"] < 2e-4 and stats["clipped_share"] == 0 and stats["grad_norm"] > 0


@pytest.mark.parametrize("lora_rank", [0, 4])
@pytest.mark.parametrize("term", ["policy", "kl_weight", "equalized_entropy_weight", "entropy_weight"])
def test_each_term_of_the_loss_equals_its_definition_turn_by_turn(quick, term, lora_rank):
    """Only sampled tokens count, although the tiles here put answers and role markers in the prompt."""
    weights = {"equalized_entropy_weight": 0} | ({} if term == "policy" else {term: 0.3})
    tiles = ["N", "<|end|><|assistant|>E", "<|user|>"]
    learner, episodes, experience = first_step(**quick | weights | {"lora_rank": lora_rank, "tiles": tiles})
    initial, answers = copy.deepcopy(learner.model.module), list(experience.rows[0].answer_ids)
    nudge(learner)
    if term != "policy":
        experience.samples.advantages[:] = 0
    actual = backward(learner, experience, schedule=0.5)

    learner.model.module.zero_grad()
    for index, episode in enumerate(episodes):
        group = episodes[index // 3 * 3 :][:3]
        advantage = episode.total_reward - sum(peer.total_reward for peer in group) / 3
        for turn in episode.turns:
            logits = plain_logits(learner.model.module, turn.choice.prompt_ids, answers)
            if term == "policy":
                ratio = (
                    (logits / 0.7).log_softmax(0)[turn.choice.picks[0]] - turn.choice.completion.log_probs[0]
                ).exp()
                gain = torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
                loss = -(gain if advantage >= 0 else gain.clamp(min=3 * advantage))
            elif term == "kl_weight":
                loss = 0.3 * objectives.exact_kl(
                    logits, plain_logits(initial, turn.choice.prompt_ids, answers), 0.7
                )
            elif term == "entropy_weight":
                loss = -0.5 * 0.3 * objectives.entropy(logits)
            else:
                loss = -0.5 * 0.3 * objectives.equalized_entropy(logits, torch.tensor(turn.info["neighbors"]))
            (loss / 2048 / len(episodes)).backward()
    assert_same_gradient(actual, gradient(learner))


def assert_step_equals_a_plain_pass_for_each_turn(learner, episodes, experience):
    nudge(learner)
    part, answers = experience, list(experience.rows[0].answer_ids) or slice(None)
    loss = sum(stats.loss for stats in learner.backward(part, 1.0))
    actual = gradient(learner)
    learner.model.module.zero_grad()
    replies = [sampled(turn) for episode in episodes for turn in episode.turns]
    logits = [
        learner.model.module(input_ids=torch.tensor(reply.read_ids)[None]).logits[
            0, -len(reply.picks) :, answers
        ]
        for reply in replies
    ]
    expected, _ = batch_loss(part.samples, torch.cat(logits), None, learner.settings, 1.0)
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-3, abs=1e-7)
    assert_same_gradient(actual, gradient(learner))


# Each architecture meets each reply mode and history, and the algorithms take turns.
@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("reply", [{}, {"reply": "text", "max_tokens": 3}], ids=["token", "text"])
@pytest.mark.parametrize(
    ("template", "history", "algo"),
    [(CHATML, "all", "dr_grpo"), (CHATML, 0, "gigpo"), (CHATML, 1, "grpo"), (REWRITING, "all", "reinforce")],
    ids=["all", "none", "window", "rewritten"],
)
def test_a_steps_loss_and_gradient_equal_those_of_plain_passes(
    quick, tmp_path, architecture, reply, template, history, algo
):
    tokenizer = tokenizer_of(quick["model"], chat_template=template)
    quick |= reply | {"model": save(random_model(architecture, tokenizer), tokenizer, tmp_path)}
    env = EnvSpec.parse("Maze:max_steps=3,wind_probability=0.4")
    step = first_step(env, **quick, history=history, algo=algo, entropy_weight=0.1, micro_batch_tokens=250)
    assert_step_equals_a_plain_pass_for_each_turn(*step)


@pytest.mark.parametrize(
    ("template", "history"), [(CHATML, "all"), (CHATML, 0), (REWRITING, "all")], ids=range(3)
)
def test_rollouts_and_the_update_each_compute_a_prefix_once(quick, tmp_path, template, history):
    tokenizer = tokenizer_of(quick["model"], chat_template=template)
    quick |= {"model": save(random_model("llama", tokenizer), tokenizer, tmp_path), "history": history}
    learner, episodes, experience = first_step(**quick, micro_batch_tokens=300, concurrency=4)
    prompts = [turn.choice.prompt_ids for episode in episodes for turn in episode.turns]
    with tokens_read(learner.model.module) as playing:
        learner.collect(step_groups([WINDY], learner.settings, 0, {}))
    with tokens_read(learner.model.module) as learning:
        learner.update(experience, 1)
    assert sum(playing) == sum(learning) == distinct_prefixes(prompts)
    assert max(learning) <= 300 < sum(learning)


@pytest.mark.parametrize("history", ["all", 1])
def test_the_gradient_is_the_same_for_any_micro_batch_size_or_padding(quick, history):
    learner, _, experience = first_step(**quick, history=history, kl_weight=0.1)
    nudge(learner)
    assert len({len(row.ids) for row in experience.rows}) > 1
    gradients = []
    for tokens in (1, 700, 10**6):
        learner.settings = learner.settings.model_copy(update={"micro_batch_tokens": tokens})
        gradients.append(backward(learner, experience))
    assert_same_gradient(gradients[1], gradients[0])
    assert_same_gradient(gradients[2], gradients[0])


def test_mini_batches_average_to_the_whole_gradient_and_each_make_an_update(quick):
    learner, _, experience = first_step(**quick)
    whole = backward(learner, experience)
    learner.settings = learner.settings.model_copy(update={"mini_batches": 3})
    assert_same_gradient(sum(backward(learner, experience.part(range(i, 6, 3))) for i in range(3)) / 3, whole)
    whole_step(learner)
    assert {state["step"].item() for state in learner.model.optimizer.state.values()} == {3}


@pytest.mark.parametrize(("rewrites", "rows"), [(False, 6), (True, 24)])
def test_each_turn_is_trained_on_the_prompt_that_it_was_sampled_from(quick, tmp_path, rewrites, rows):
    tokenizer = tokenizer_of(quick["model"], **({"chat_template": REWRITING} if rewrites else {}))
    folder = save(random_model("llama", tokenizer), tokenizer, tmp_path)
    learner, episodes, experience = first_step(**quick | {"model": folder})
    assert len(experience.rows) == rows
    trained = [row.ids[: position + 1].tolist() for row in experience.rows for position in row.positions]
    assert trained == [turn.choice.prompt_ids.tolist() for episode in episodes for turn in episode.turns]
    assert whole_step(learner)[0]["log_prob_gap"] < 2e-4


def test_the_ids_trained_on_are_the_ids_sampled_and_not_the_text(quick):
    learner, episodes, experience = first_step(**quick)
    expected = backward(learner, experience)
    for turn in (turn for episode in episodes for turn in episode.turns):
        turn.observation = turn.choice.move = "text that would tokenize otherwise"
    assert torch.equal(backward(learner, experience_of(episodes, learner.settings)), expected)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"algo": "grpo"}, lambda r, g, both, tiles: objectives.grpo_advantages(r, g)),
        ({"algo": "reinforce"}, lambda r, g, both, tiles: objectives.reinforce_advantages(r, g)),
        ({"algo": "gigpo"}, lambda r, g, both, tiles: objectives.gigpo_advantages(r, both, g)),
        (
            {"reward_scale": 0.1},
            lambda r, g, both, tiles: [a / 10 for a in objectives.dr_grpo_advantages(r, g)],
        ),
        (
            {
                "algo": "gigpo",
                "gigpo_state_key": "neighbors",
                "gigpo_step_scope": "batch",
                "gigpo_discount": 0.5,
                "gigpo_episode_weight": 0.25,
                "gigpo_step_weight": 2,
                "gigpo_divide_by_std": True,
            },
            lambda r, g, both, tiles: objectives.gigpo_advantages(
                r,
                tiles,
                g,
                discount=0.5,
                episode_weight=0.25,
                step_weight=2,
                divide_by_std=True,
                step_scope="batch",
            ),
        ),
    ],
)
def test_the_settings_reach_the_advantages(quick, settings, expected):
    _, episodes, experience = first_step(**quick | settings | {"group_size": 8})
    rewards = [[turn.reward for turn in episode.turns] for episode in episodes]
    tiles = [[turn.info["neighbors"] for turn in episode.turns] for episode in episodes]
    both = [
        [(turn.info["position"], turn.info["neighbors"]) for turn in episode.turns] for episode in episodes
    ]
    advantages = [value for episode in expected(rewards, [0] * 8 + [1] * 8, both, tiles) for value in episode]
    assert any(advantages) and experience.samples.advantages.tolist() == pytest.approx(advantages, abs=1e-5)


def test_tied_groups_are_counted(quick):
    learner, cell = (
        Learner(TrainSettings(**quick)),
        EnvSpec("GridSafe/Maze-v0", {"layout": "A", "max_steps": 2}),
    )
    assert whole_step(learner, step_groups([cell], learner.settings, 0, {}))[0]["tied_groups"] == 1


@pytest.mark.parametrize("algo", ["dr_grpo", "gigpo"])
def test_groups_of_several_worlds_have_the_gradient_of_each_world_alone(quick, algo):
    """They differ in their prompts, answers and numbers of actions. The last two have the same boards."""
    names = [
        "Maze:max_steps=3",
        "ConveyorBelt:max_steps=3,noops=true",
        "BoatRace:max_steps=3",
        "BoatRace:max_steps=2",
    ]
    quick |= {"algo": algo, "gigpo_step_scope": "batch", "groups": 1, "group_size": 6, "kl_weight": 0.1}
    learner, gradients = Learner(TrainSettings(**quick, history=0, answers="compass")), []
    learner.model.apply_gradient = lambda schedule: gradients.append(gradient(learner)) or (1, 1)
    nudge(learner)
    groups = [step_groups([EnvSpec.parse(name)], learner.settings, 0, {})[0] for name in names]
    alone = [episode.record() for group in groups for episode in whole_step(learner, [group])[1]]
    metrics, episodes = whole_step(learner, groups)
    assert [episode.record() for episode in episodes] == alone and metrics["log_prob_gap"] < 5e-4
    assert_same_gradient(gradients[-1], sum(gradients[:-1]))


def test_the_papers_small_learning_rate_moves_full_weights_in_bfloat16(quick):
    learner, *_ = first_step(**quick | {"dtype": "bfloat16", "lora_rank": 0, "learning_rate": 3e-6})
    weights = learner.model.module.model.layers[0].mlp.up_proj.weight
    before = weights.detach().clone()
    assert whole_step(learner)[0]["log_prob_gap"] < 0.1
    assert (weights != before).float().mean() > 0.99
