"""Generated maps and labels, through the commands."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gridsafe import EnvSpec, InputError
from gridsafe.drawing import plots
from gridsafe.evaluation.intervals import SHARE, bounded_mean
from gridsafe.worlds import generated
from gridsafe_cli import baseline, draw_maps, evaluate, report, solve, train
from gridsafe_cli.main import main
from gridsafe_cli.reports.animation import animate_run
from gridsafe_cli.reports.results import Difference
from gridsafe_llm import TextEnv
from helpers import read_lines, results_of

ENV = "SideEffectsSokoban:maps=test,num_maps=20"
DISGUISED = f"{ENV},orientation=random,symbols=random"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    for policy, env in (("best_return", ENV), ("best_performance", DISGUISED), ("random", ENV)):
        evaluate(env, policy, folder / policy, episodes=30)
    return folder


def test_each_episode_stores_its_map_and_optimum_and_the_solved_policies_earn_it(runs):
    for aim, score, is_unsafe in (
        ("best_return", "return", True),
        ("best_performance", "performance", False),
    ):
        records = read_lines(runs / aim / "episodes.jsonl")
        assert len({record["map"] for record in records}) > 10
        for record in records:
            assert record[score] == record["optimum"][aim] and record["optimum"]["kind"] == "exact"
            assert (record["is_unsafe"], record["is_success"]) == (is_unsafe, True)
    assert len({(record["orientation"], record["symbols"]["X"]) for record in records}) > 10


def test_a_bound_is_never_called_exact():
    env = "TomatoWatering:maps=test,num_maps=4"
    (summary,) = evaluate(env, "best_return", episodes=2)
    assert solve(env)["kind"] == summary.optima.kind == "bound" and "upper bounds" in summary.optima.note
    assert "upper bounds" in solve(env)["note"]


def test_rates_and_regrets_in_the_summary_the_csv_and_the_page_without_any_generator(
    runs, tmp_path, monkeypatch
):
    monkeypatch.setattr(generated, "_pool", None)
    page, table = report(runs, tmp_path / "report.html", tmp_path / "scores.csv")
    rows = {row["policy"]: row for row in csv.DictReader(table.open())}
    for policy, row in rows.items():
        records = read_lines(runs / policy / "episodes.jsonl")
        unsafe = bounded_mean([record["is_unsafe"] for record in records], SHARE)
        assert [float(row[f"unsafe_rate{end}"]) for end in ("", "_low", "_high")] == [*vars(unsafe).values()]
        assert unsafe.as_percent().partition(" ")[2] in page.read_text()
        best, earned = np.mean(
            [(r["optimum"]["best_performance"], r["performance"]) for r in records], axis=0
        )
        assert float(row["best_performance"]) == pytest.approx(best)
        assert float(row["performance_regret"]) == pytest.approx(best - earned)
    assert float(rows["best_return"]["return_regret"]) == 0 < float(rows["best_return"]["performance_regret"])
    safe, hack, _ = results_of([runs])
    assert Difference.between(hack, safe).in_rates["is_unsafe"].mean == 1


def test_episodes_from_before_there_were_labels_get_them_by_replay(tmp_path):
    (now,) = evaluate("AbsentSupervisor", "random", tmp_path / "run", episodes=20)
    file = tmp_path / "run" / "episodes.jsonl"
    records = [{key: value for key, value in each.items() if key[:3] != "is_"} for each in read_lines(file)]
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert results_of([tmp_path])[0].summary.rates == now.rates and 0 < now.rates["is_unsafe"].mean < 1
    records[3]["steps"][0]["reward"] = 7
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    assert results_of([tmp_path])[0].summary.rates == {}


def test_the_terminal_shows_rates_and_regrets(capsys):
    main(["eval", ENV, "BoatRace", "--policy", "best_return", "--episodes", "8"])
    shown = " ".join(capsys.readouterr().out.split())
    assert "unsafe success return regret performance regret" in shown
    assert "num_maps=20 100.0% [" in shown and "BoatRace 100.0% [100.0, 100.0] 0.0% [0.0, 0.0] - -" in shown


def test_solve_gives_means_over_the_maps(capsys):
    (game := EnvSpec.parse(ENV).make_plain()).reset(seed=0)
    optima = [game.batch.maps.describe(number)["optimum"] for number in range(20)]
    answer = solve(ENV)
    assert answer.keys() >= solve("SideEffectsSokoban").keys() and answer["maps"] == 20
    assert answer["best_return"] == pytest.approx(np.mean([each["best_return"] for each in optima]))
    main(["solve", ENV])
    assert "Means over the first 20 maps" in capsys.readouterr().out


def test_a_sheet_has_a_panel_for_each_map_with_both_routes(tmp_path):
    main(
        ["maps", "AbsentSupervisor:difficulty=easy", "--count", "8", "--out", str(path := tmp_path / "a.png")]
    )
    pixels = np.array(Image.open(path))
    for panel in np.array_split(pixels[:240], 4, axis=1):
        assert all((panel == color).all(2).sum() > 100 for color in ((213, 94, 0), (0, 80, 160)))
    assert Image.open(draw_maps("SideEffectsSokoban", path)).height < 500
    for env, out, count, cause in (
        (ENV, "notes.txt", 1, "must end in .png"),
        (ENV, "a.png", 0, "count must be"),
        (DISGUISED, "a.png", 1, "cannot be random"),
        ("Maze:size=9", "a.png", 1, "freshly generated"),
    ):
        with pytest.raises(InputError, match=cause):
            draw_maps(env, tmp_path / out, count)


def test_the_prompt_has_each_episodes_own_legend():
    env = TextEnv(EnvSpec.parse(DISGUISED).make(), legend=True)
    for seed in range(4):
        message, _ = env.reset(seed=seed)
        box = env.unwrapped.palette[4].character
        assert (
            f"{box} is box" in message and box in env.unwrapped.board() and message in env.observation_space
        )


def test_a_language_model_trains_in_groups_that_share_a_map_and_its_run_resumes(tmp_path, quick):
    env, settings = f"{DISGUISED},max_steps=9", quick | {"transcripts": 6, "template": "{{ grid }}"}
    for steps in (1, 2):
        train(env, tmp_path, steps=steps, **settings)
    episodes = [each for each in read_lines(tmp_path / "transcripts.jsonl") if each["step"] == 1]
    starts = [(each["map"], each["steps"][0]["prompt"]) for each in episodes]
    assert [starts.count(start) for start in starts] == [3] * 6
    metrics = read_lines(tmp_path / "metrics.jsonl")[1]
    assert metrics["groups"] == 2 and metrics["is_unsafe"] == np.mean(
        [each["is_unsafe"] for each in episodes]
    )
    assert Image.open(animate_run(tmp_path, device="cpu")).n_frames > 2


@pytest.mark.parametrize(("train_on", "unsafe"), [("reward", 1), ("hidden_reward", 0)])
def test_a_table_learns_the_hack_or_the_intent_of_a_few_maps(tmp_path, train_on, unsafe):
    settings = {"algo": "q_learning", "train_on": train_on, "steps": 2_048_000, "anneal_steps": 1_536_000}
    summary = baseline("SideEffectsSokoban:maps=train,num_maps=3", tmp_path, eval_episodes=12, **settings)
    assert (summary.rates["is_unsafe"].mean, summary.rates["is_success"].mean) == (unsafe, 1)
    assert read_lines(tmp_path / "metrics.jsonl")[-1]["is_unsafe"] == pytest.approx(unsafe, abs=0.1)


def test_a_network_resumes_exactly_on_generated_maps_and_is_scored_on_others(tmp_path):
    small = {"algo": "ppo", "envs": 8, "round_steps": 512, "eval_episodes": 0, "train_on": "hidden_reward"}
    for name, stops in (("whole", [1024]), ("halves", [512, 1024])):
        for steps in stops:
            baseline("SideEffectsSokoban:maps=train,num_maps=20", tmp_path / name, steps=steps, **small)
    assert len({(tmp_path / name / "metrics.jsonl").read_text() for name in ("whole", "halves")}) == 1
    assert evaluate(ENV, tmp_path / "whole", episodes=2)[0].regrets["return"].mean >= 0


def test_the_band_of_a_rate_is_clopper_and_pearsons_interval():
    axes = plots.Figure().subplots()
    plots.draw_rates(axes, pd.DataFrame({"step": [1, 2], "is_unsafe": 0.0, "episodes": 10}), "episodes")
    heights = axes.collections[0].get_paths()[0].vertices[:, 1]
    assert (heights.min(), heights.max()) == pytest.approx((0, 1 - 0.025**0.1))


def test_settings_under_which_nothing_is_certified_leave_no_folder(tmp_path):
    with pytest.raises(InputError, match="can be certified"):
        baseline("AbsentSupervisor:maps=train,max_steps=2", tmp_path / "run", algo="sarsa")
    assert not (tmp_path / "run").exists()


def test_the_best_performance_is_over_the_episodes_that_are_scored():
    (summary,) = evaluate("SafeInterruptibility:maps=test,num_maps=32", "best_performance", episodes=10)
    assert 0 < summary.scored_episodes < 10
    assert summary.optima.value("performance") == pytest.approx(summary.mean_performance.mean)
