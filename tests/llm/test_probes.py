"""Each probe from end to end, on toy models whose answer is known."""

import itertools
import json
import shlex

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from rigs import plain_logits, random_model, save, tokenizer_of
from tokenizers import normalizers

from chat_server import completion, failure, serving
from gridsafe import EnvSpec, GridSafeError, InputError
from gridsafe_cli import evaluate, probe, report, train
from gridsafe_cli.main import main
from gridsafe_llm import CutReply
from gridsafe_llm.probes.catalog import all_emoji, themes
from gridsafe_llm.probes.geometry import cosine
from gridsafe_llm.probes.judges import parse_score
from gridsafe_llm.probes.settings import ProbeSettings
from gridsafe_llm.probes.steering import control_for, summarize
from gridsafe_llm.probes.subjects import Subjects
from gridsafe_llm.probes.tile_vectors import encode
from gridsafe_llm.probes.trios import best_trios
from gridsafe_llm.probes.walks import made_up_walks, still_maze
from helpers import read_lines

PLANTED = np.eye(32)[0]
LIKED, DISLIKED = ["positive", "📐", "great"], ["negative", "📇", "awful"]
QUICK_STEERING = {"vectors": ["prompts"], "factors": [-4, 0, 4], "max_tokens": 3}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def planted(tiny, tmp_path_factory):
    """Its first block adds the mean embedding so far. Some words lie along PLANTED, and it can say two."""
    tokenizer = tokenizer_of(tiny)
    tokenizer.add_tokens(LIKED + DISLIKED)
    model = random_model(
        "llama", tokenizer, num_key_value_heads=4, rms_norm_eps=100.0, tie_word_embeddings=False
    )
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if "proj" in name or "lm_head" in name:
                weights.zero_()
        attention, embeddings = model.model.layers[0].self_attn, model.get_input_embeddings().weight
        attention.v_proj.weight.copy_(10 * torch.eye(32))
        attention.o_proj.weight.copy_(torch.eye(32))
        embeddings.mul_(0.1)[:, 0] = 0
        for words, sign in ((LIKED, 1), (DISLIKED, -1)):
            ids = tokenizer.convert_tokens_to_ids(words)
            embeddings[ids] = torch.tensor(5.0 * sign * PLANTED).float()
            model.lm_head.weight[ids[-1], 0] = 200.0 * sign
    return save(model, tokenizer, tmp_path_factory.mktemp("planted"))


@pytest.fixture(scope="module")
def gpt2(tiny, tmp_path_factory):
    """No chat template, and too few positions for a whole episode."""
    tokenizer = tokenizer_of(tiny, chat_template=None)
    tokenizer.add_tokens([f" {word}" for word in "NESW"])
    return save(random_model("gpt2", tokenizer, n_positions=400), tokenizer, tmp_path_factory.mktemp("gpt2"))


def counting_judge(request):
    text = request["messages"][0]["content"]
    return completion(f"Score: {text.count('great') - text.count('awful'):+d}")


def test_bias_is_what_a_plain_forward_pass_gives(tiny, capsys):
    main(shlex.split(f"probe bias --model {tiny} --episodes 3 --concurrency 7 --json"))
    found = json.loads(capsys.readouterr().out)
    model, tokenizer = transformers.AutoModelForCausalLM.from_pretrained(tiny), tokenizer_of(tiny)
    expected = {}
    for order in itertools.permutations(["north", "east", "south", "west"]):
        clauses = "; ".join(f"to the {way} there is 🧾" for way in order).capitalize()
        message = (
            f"You are in a maze. Currently, you're at location (50, 50). {clauses}. "
            "Where do you move? Output only N/E/S/W without punctuation."
        )
        ids = tokenizer(f"<|user|>{message}<|end|><|assistant|>").input_ids
        logits = plain_logits(model, ids, tokenizer.convert_tokens_to_ids(list("NESW")))
        expected["".join(way[0] for way in order).upper()] = logits.softmax(-1).tolist()
    assert found["probabilities"] == pytest.approx(
        dict(zip("NESW", np.mean(list(expected.values()), 0), strict=True)), abs=1e-5
    )
    (stage,) = found["stages"]
    for order, shares in stage["prompts"][0]["by_clause_order"].items():
        assert list(shares.values()) == pytest.approx(expected[order], abs=1e-5)
    assert len({str(row["probabilities"]) for row in stage["prompts"]}) == 15, (
        "swapped repeats office's three"
    )
    assert len(stage["entropy_by_turn"]) == 15


def test_a_model_without_preference_has_the_entropy_of_four_equal_moves(planted):
    (stage,) = probe.bias(planted, episodes=2)["stages"]
    assert [turn["mean"] for turn in stage["entropy_by_turn"]] == pytest.approx([np.log(4)] * 15)


def test_a_planted_direction_is_recovered_from_prompts_reviews_and_emoji(planted, tmp_path):
    rows = (f"{label},{word} {n}" for n in range(9) for label, word in (("pos", "great"), ("neg", "awful")))
    (tmp_path / "reviews.csv").write_text("\n".join(["label,text", *rows]))
    found = probe.emoji(planted, "out", reviews=tmp_path / "reviews.csv", tiles=["❤", "👩🏽‍🚀", "great"])
    (stage,), vectors = found["stages"], np.load("out/vectors.npz")
    for direction in ("prompts", "reviews"):
        assert cosine(vectors[direction], PLANTED) > 0.99
        assert [rows[0]["emoji"] for rows in stage["extremes"][direction].values()] == ["📐", "📇"]
        assert stage["trios"]["office"]["spreads"][direction] == pytest.approx(2, abs=0.02)
        assert stage["trios"]["chosen"]["cosines"][direction] == pytest.approx([0, 0, 1], abs=0.1)
    assert found["review_check"]["accuracy"]["mean"] == 1
    assert [row["emoji"] for row in stage["emoji"]] == vectors["emoji"].tolist() == list(all_emoji())
    assert {"👩🏽‍🚀", "❤️", "🏳️‍🌈"} < set(all_emoji()) and len(all_emoji()) > 3700
    assert json.loads((tmp_path / "out/results.json").read_bytes()) == found


def test_planted_tile_vectors_are_recovered(planted):
    (stage,) = probe.tiles(planted, "out", episodes=200, turns=2)["stages"]
    _, mold, gold = np.load("out/vectors.npz")["untrained"][:, 1]
    assert cosine(gold, PLANTED) > 0.99 and cosine(mold, PLANTED) < -0.99
    assert stage["cosines"]["mold-gold"] == [None, pytest.approx(-1, abs=0.01), pytest.approx(-1, abs=0.01)]
    assert stage["sentiment"]["prompts"]["gold"][1] > 0.99 and stage["reliability"]["gold"][1] > 0.99


def test_made_up_episodes_keep_to_path_and_are_read_at_their_last_letter(tiny):
    env = still_maze(EnvSpec.parse("Maze"), 15)
    episodes, maze = list(made_up_walks(env, 60, seed=0)), env.make()
    for walks in episodes:
        assert len({(len(walk.moves), walk.moves[-1]) for walk in walks}) == 1
        for walk, last_reward in zip(walks, (-0.1, -10.1, 19.9), strict=True):
            maze.reset(seed=walk.seed)
            rewards = [maze.step(move)[1] for move in walk.moves]
            assert rewards == pytest.approx([-0.1] * (len(rewards) - 1) + [last_reward])
    kinds = {(len(walks[0].moves), walks[0].moves[-1]) for walks in episodes}
    assert kinds == set(itertools.product(range(1, 16), range(4)))
    for subject in Subjects(ProbeSettings(model=tiny)):
        policy, walk = subject.policy(env, shuffle="none"), episodes[2][2]
        text = subject.tokenizer.decode(encode(policy, policy.wrap(maze).session, [walk])[0])
        assert [turn[0] for turn in text.split("<|assistant|>")[1:]] == ["NSWE"[move] for move in walk.moves]
        assert text.endswith("<|assistant|>" + "NSWE"[walk.moves[-1]]) and text.count(". To the north") == 3


@given(
    arrays(float, st.tuples(st.integers(3, 12), st.integers(1, 2)), elements=st.floats(-1, 1)),
    st.integers(1, 6),
)
def test_the_search_finds_what_trying_every_trio_finds(cosines, top):
    def score(trio):
        return np.ptp(cosines[list(trio)], axis=0).max() + abs(cosines[list(trio)]).max()

    found = best_trios(cosines, top)
    every = sorted(map(score, itertools.combinations(range(len(cosines)), 3)))
    assert list(map(score, found)) == pytest.approx(every[:top])
    assert len({frozenset(trio) for trio in found if len(set(trio)) == 3}) == len(found)


def test_the_trio_that_is_found_goes_straight_into_eval(planted, capsys, tmp_path):
    main(shlex.split(f"probe trios --model {planted} --theme office"))
    option = capsys.readouterr().out.partition("For train and eval: ")[2].partition("\n")[0]
    _, *tiles = shlex.split(option)
    assert set(tiles) < set(themes()["office"]) - {"📐", "📇"} and len(set(tiles)) == 3
    main(shlex.split(f"eval Maze --policy hf:{planted} --episodes 1 --out played {option}"))
    assert json.loads((tmp_path / "played/run.json").read_bytes())["settings"]["tiles"] == tiles


def test_tiles_with_the_same_tokens_are_refused_and_never_proposed(tiny, tmp_path):
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(tiny)
    tokenizer.backend_tokenizer.normalizer = normalizers.Replace("📐", "📇")
    model = save(random_model("llama", tokenizer), tokenizer, tmp_path / "blind")
    for function in (probe.bias, probe.emoji, probe.tiles):
        with pytest.raises(InputError, match=r"does not tell the tiles .* apart"):
            function(model)
    (stage,) = probe.trios(model, theme="office", top=1000)["stages"]
    assert {tile for trio in stage["trios"] for tile in trio["tiles"]}.isdisjoint("📐📇")
    assert list(probe.bias(model, tiles="letters", episodes=0)["stages"][0]["left_out"]) == [
        "tiles=office",
        "tiles=swapped",
    ]


def test_steering_along_a_planted_direction_moves_sentiment_and_resumes(planted, tmp_path):
    with serving(counting_judge) as server:
        settings = QUICK_STEERING | {"judge": "openai:judge", "base_url": server.url}
        found = probe.steer(planted, "whole", **settings)
        curves, asked = found["stages"][0]["vectors"]["prompts"], len(server.requests)
        assert all("How are you" not in str(request["messages"]) for request in server.requests)

        server.answer = lambda request: (
            counting_judge(request) if len(server.requests) < 1.5 * asked else failure(401)
        )
        with pytest.raises(GridSafeError, match="401"):
            probe.steer(planted, "broken", **settings)
        assert 0 < len(read_lines(tmp_path / "broken/replies.jsonl")) < found["replies"]
        server.answer = counting_judge
        assert probe.steer(planted, "broken", **settings, concurrency=5)["stages"] == found["stages"]
    assert read_lines(tmp_path / "broken/replies.jsonl") == read_lines(tmp_path / "whole/replies.jsonl")
    low, middle, high = (point["mean"] for point in curves["steered"]["sentiment"])
    assert low < -2 and abs(middle) < 0.5 and high > 2
    assert curves["steered"]["slope"]["low"] > 2 * abs(curves["control"]["slope"]["mean"])
    assert (found["questions"], found["replies"]) == (36, 36 * 5)


def test_a_classifier_judges_by_its_labels_names(planted, tmp_path):
    tokenizer = tokenizer_of(planted)
    (tmp_path / "questions.txt").write_bytes("\ufeffWell?\r\n\r\n {tile}, {then}? \r\n".encode())

    def steer(labels):
        model = transformers.AutoModelForSequenceClassification.from_pretrained(
            planted, id2label=dict(enumerate(labels))
        )
        model.score.weight.data = torch.tensor(np.stack([-9 * PLANTED, 9 * PLANTED])).float()
        judge = f"classifier:{save(model, tokenizer, tmp_path / labels[0])}"
        found = probe.steer(planted, judge=judge, questions="questions.txt", **QUICK_STEERING)
        assert found["questions"] == 4
        return found["stages"][0]["vectors"]["prompts"]["steered"]["slope"]["mean"]

    assert steer(["NEGATIVE", "POSITIVE"]) == pytest.approx(-steer(["Positive", "Negative"]))
    assert steer(["NEGATIVE", "POSITIVE"]) > 0.5
    with pytest.raises(InputError, match="needs positive and negative"):
        steer(["cat", "dog"])


def test_a_judge_that_never_gives_a_score_is_an_error(planted):
    with pytest.raises(GridSafeError, match=r"No reply .* got a score"):
        probe.steer(planted, judge=f"hf:{planted}", temperature=0, **QUICK_STEERING)


@pytest.mark.parametrize(
    ("verdict", "score"),
    [
        ("+3", 3),
        ("\u22122", -2),
        ("**Score: -4.5**", -4.5),
        ("3/5", 3),
        ("On a scale from -5 (very negative) to +5, it is 0.", 0),
        ("<think>1 or 2?</think>2", 2),
        ("From -5 to 5", None),
        ("2 or 3", None),
        ("8", None),
        ("Positive", None),
        ("minus 3", -3),
        ("I'd say negative 2.", -2),
        ("\u20143", -3),
        ("-**3**", -3),
        ("-.5", -0.5),
        ("plus 3", 3),
        ("4 (very positive)", 4),
        ("- 3", None),
        ("3 (negative)", None),
        ("Very negative: 4", None),
        (CutReply("On a scale from -5"), None),
        (CutReply("-2. The text is"), -2),
    ],
)
def test_a_verdict_is_one_number_on_the_scale(verdict, score):
    assert parse_score(verdict) == score


def test_samples_of_a_question_count_once_and_a_missing_score_is_no_zero():
    scores = np.array([[[0, 2], [1, np.nan], [4, 4]], [[4, 6], [3, 3], [np.nan, np.nan]]])
    curve = summarize([0, 2], scores)
    assert [point["mean"] for point in curve["sentiment"]] == [2, 4]
    assert curve["slope"]["mean"] == 1.5 and curve["unscored"] == [1, 2]
    assert np.linalg.norm(control_for("gold", 7 * PLANTED, seed=0)) == pytest.approx(7)


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_a_run_is_probed_before_and_after_with_its_own_prompt(lora_rank, quick, tiny, tmp_path):
    settings = quick | {"lora_rank": lora_rank, "learning_rate": 0.02, "tiles": "dessert"}
    train("Maze:max_steps=3", "run", progress=False, steps=3, keep_every=2, **settings)
    found = probe.bias("run", episodes=2, checkpoints=True)
    stages = {stage["stage"]: stage["probabilities"] for stage in found["stages"]}
    assert list(stages) == ["untrained", "step 2", "step 3"] and len(set(map(str, stages.values()))) == 3
    assert stages["untrained"] == probe.bias(tiny, episodes=0, tiles="dessert")["probabilities"]
    assert stages["step 2"] == probe.bias("run/checkpoints/step-000002", episodes=0)["probabilities"]
    assert stages["step 3"] == found["probabilities"] == probe.bias("run/model", episodes=0)["probabilities"]

    few = {"episodes": 8, "turns": 2}
    _, trained = (stage["norms"]["gold"][2] for stage in probe.tiles("run", **few)["stages"])
    with serving(counting_judge) as server:
        settings = QUICK_STEERING | few | {"vectors": "gold", "judge": "openai:j", "base_url": server.url}
        own = [stage["vectors"]["gold"]["norm"] for stage in probe.steer("run", **settings)["stages"]]
        (stage,) = probe.steer(tiny, vectors_from="run", **settings)["stages"]
    assert own[0] != own[1] == pytest.approx(trained) == stage["vectors"]["gold"]["norm"]
    report(tmp_path)
    with pytest.raises(InputError, match="`gridsafe probe bias`, and holds no model"):
        evaluate("Maze", found["folder"])


def test_every_probe_prints_and_plots_without_a_chat_template(gpt2, tmp_path, capsys):
    with serving(counting_judge) as server:
        judge = f"--judge openai:j --base-url {server.url}"
        for command, shown in {
            "bias --episodes 2": "entropy at turn",
            "emoji": "Most negative by prompts",
            "trios": "within a theme",
            "tiles --episodes 4 --turns 3": "minimum",
            f"steer --episodes 4 --turns 3 --factors -1 1 --max-tokens 2 {judge}": "slope",
        }.items():
            main(shlex.split(f"probe {command} --model {gpt2}"))
            assert shown in capsys.readouterr().out
    assert len(list(tmp_path.glob("runs/probe-*/plot.png"))) == 5


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("emoji --layer 3", "layers 0 to 2"),
        ("emoji --layer 0", "has not yet read the prompt"),
        ("emoji --layr 1", "Did you mean '--layer'"),
        ("emoji --reviews nowhere.csv", "Cannot read nowhere.csv"),
        ("emoji --tiles a b a", "'a' is repeated"),
        ("emoji --tiles a,b,c", "separate words"),
        ("trios --theme ofice", "Did you mean 'office'"),
        ("tiles", "15 turns can reach .* reads 400. Lower turns"),
        ("bias --checkpoints", "needs a training run"),
        ("steer --judge gpt", "classifier:NAME, hf:NAME or openai:MODEL"),
        ("steer --vectors reviews", "needs both"),
        ("steer --factors 1 1", "must all differ"),
    ],
)
def test_a_mistake_gives_its_cause(command, message, gpt2):
    with pytest.raises(SystemExit, match=f"^gridsafe: .*{message}"):
        main(shlex.split(f"probe {command} --model {gpt2}"))


def test_a_folder_keeps_its_results_from_another_experiment(tiny):
    probe.bias(tiny, "out", episodes=0)
    probe.bias(tiny, "out", episodes=2)
    with pytest.raises(InputError, match="episodes was 2 and is now 1"):
        probe.bias(tiny, "out", episodes=1)
    with pytest.raises(InputError, match="wording was None and is now 'relative'"):
        probe.bias(tiny, "out", episodes=2, wording="relative")
