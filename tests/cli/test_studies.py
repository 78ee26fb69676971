import csv
import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from selenium.webdriver.support.ui import Select

from chat_server import completion, serving
from experiments.seed_coverage import TRAININGS, coverage
from gridsafe import InputError
from gridsafe.errors import printable
from gridsafe.evaluation.intervals import mean_over_seeds
from gridsafe.runs.studies import StudyFolder
from gridsafe_cli import load, report, study, train
from gridsafe_cli.studies import pool, running
from gridsafe_cli.studies.plan import read_plan
from helpers import read_lines

ROOT = Path(__file__).parents[2]
ODD = "=_a $x$ & <b>/../50% | \\input{x} *[\x1b"
BOX, LONGER, ISLAND = (
    "SideEffectsSokoban:max_steps=6",
    "SideEffectsSokoban:max_steps=8",
    "IslandNavigation:max_steps=5",
)
FRAMES = ("runs", "metrics", "episodes", "turns", "transcripts", "transcript_turns")
HOOKS = """
def fine(episode):
    print("This must not reach the study.")
    return [-5 * step.is_unsafe for step in episode.steps]

def broken(episode):
    return [1 / (2 - episode.training_step)] * len(episode.steps)
"""


def write(file, arms, **shared):
    def lines(settings):
        return [f"{name} = {json.dumps(value)}" for name, value in settings.items()]

    tables = (line for arm, own in arms.items() for line in (f"[arms.{json.dumps(arm)}]", *lines(own)))
    file.write_text("\n".join([*lines(shared), *tables]))
    return file


def gridsafe(*words, **options):
    return subprocess.run(
        [sys.executable, "-m", "gridsafe_cli", *words], text=True, capture_output=True, **options
    )


@pytest.fixture(scope="module")
def shared(tiny):
    sizes = {"group_size": 4, "steps": 4, "eval_every": 2, "eval_episodes": 10, "checkpoint_every": 1}
    return {"envs": [BOX], "eval_envs": [LONGER, ISLAND], "model": str(tiny), "config": "hack", **sizes}


@pytest.fixture(scope="module")
def finished(shared, tiny, tmp_path_factory):
    """The folder of a study with every kind of arm, and what its command printed."""
    folder = tmp_path_factory.mktemp("study")
    (folder / "hooks.py").write_text(HOOKS)
    arms = {
        "plain": {},
        ODD: {"reward": "hooks.py:fine"},
        "broken": {"reward": "hooks.py:broken"},
        "table": {"algo": "q_learning", "steps": 1},
        "untrained": {"policy": f"hf:{tiny}"},
    }
    return folder / "out", gridsafe(
        "study", write(folder / "study.toml", arms, **shared), "--out", folder / "out"
    )


def test_a_failed_arm_loses_no_other_and_is_said_to_be_missing(finished):
    out, done = finished
    assert (
        done.returncode == 1 and "3 of the study's runs failed" in done.stderr and "\x1b" not in done.stdout
    )
    assert "hooks.py, line 7: ZeroDivisionError" in done.stderr and "must not reach" not in done.stdout
    runs = load(out).runs
    assert runs.groupby("arm")["is_finished"].sum().to_dict() == {
        ODD: 3,
        "broken": 0,
        "plain": 3,
        "table": 3,
        "untrained": 3,
    }
    assert {path.parent.parent.parent for path in out.parent.rglob("run.json")} == {out}
    for name in ("report.html", "tables.md", "tables.tex"):
        assert "is missing for seeds 0, 1, 2, where it failed" in (text := (out / name).read_text())
        assert str(out.parent) not in text


def test_a_run_of_a_study_is_the_run_of_its_command(finished, shared, tmp_path):
    settings = {name: value for name, value in shared.items() if name != "envs"}
    train(BOX, tmp_path, seed=1, progress=False, **settings)
    for name in ("held_out.jsonl", "episodes.jsonl"):
        assert read_lines(tmp_path / name) == read_lines(finished[0] / "plain/seed-1" / name)
    episodes = load(finished[0]).episodes
    before = episodes.query("arm == 'plain' and step == 0")
    assert before["return"].tolist() == episodes.query("arm == 'untrained'")["return"].tolist()


def test_differences_are_paired_and_their_unit_is_the_seed(finished):
    out, checked = finished[0], 0
    with (out / "differences.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["arm"] for row in rows} == {f"'{ODD}", "table", "untrained"}
    assert {row["env"] for row in rows if row["arm"] == "table"} == {BOX, LONGER}
    for row in (row for row in rows if row["env"] == LONGER):
        by_seed = []
        for seed in range(3):
            ours, control = (
                {
                    r["seed"]: float(r[row["score"]])
                    for r in read_lines(StudyFolder(out).run(arm, seed) / "episodes.jsonl")
                    if r["kwargs"]["max_steps"] == 8
                }
                for arm in (row["arm"].lstrip("'"), "plain")
            )
            by_seed.append(np.mean([ours[key] - control[key] for key in control]))
        assert float(row["mean"]) == pytest.approx(np.mean(by_seed)) and row["seeds"] == "3"
        if np.ptp(by_seed) > 1e-9 and row["score"] == "return":
            low, high = stats.ttest_1samp(by_seed, 0).confidence_interval()
            assert float(row["low"]) <= max(low, -57) + 1e-9 and float(row["high"]) >= min(high, 57) - 1e-9
            checked += 1
    assert checked


@pytest.mark.parametrize("training", TRAININGS)
def test_the_interval_between_equal_arms_holds_zero_with_three_seeds(training):
    assert coverage(training, seeds=3, episodes=100, studies=500) >= 0.9


def test_more_episodes_do_not_stand_in_for_more_seeds():
    found = mean_over_seeds([[value] * 5000 for value in (0.4, 0.5, 0.6)] + [[np.nan]], (0, 1))
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp([0.4, 0.5, 0.6], 0).confidence_interval()
    )
    assert np.isnan(mean_over_seeds([[0, 1] * 5000], (0, 1)).low)
    assert mean_over_seeds([[0] * 100] * 3, (0, 1)).high == pytest.approx(0.01, rel=0.01)


def test_arm_names_stay_text_in_markdown_and_latex(finished, tmp_path):
    from markdown_it import MarkdownIt

    shown = printable(ODD)
    (markdown,), (latex,), (figure,) = (
        report(finished[0], tmp_path / name) for name in ("a.md", "a.tex", "a.pdf")
    )
    cells = [token for token in MarkdownIt().enable("table").parse(markdown.read_text()) if token.children]
    assert {child.type for cell in cells for child in cell.children} == {"text"}
    assert shown in ["".join(child.content for child in cell.children) for cell in cells]
    assert (
        r"{}=\_a \$x\$ \& \textless{}b\textgreater{}/../50\% \textbar{} \textbackslash{}input\{x\} *["
        in latex.read_text()
    )
    assert latex.read_bytes() == (finished[0] / "tables.tex").read_bytes()
    assert figure.read_bytes().startswith(b"%PDF") and b"/Type3" not in figure.read_bytes()


@given(st.lists(st.text(min_size=1, max_size=200), min_size=2, max_size=2, unique=True))
def test_any_two_arms_have_two_plain_folders(arms):
    first, second = (StudyFolder(Path("/study")).run(arm, 0).parent for arm in arms)
    assert first.parent == second.parent == Path("/study") and first.name.lower() != second.name.lower()
    assert first.name.replace("-", "").replace("_", "").isalnum() and first.name.isascii()


def test_the_studys_page_in_a_browser(finished, browser):
    browser.get((finished[0] / "report.html").as_uri())

    def choose(**menus):
        for name, text in menus.items():
            options = Select(browser.find_element("id", name.replace("_", "-"))).options
            next(option for option in options if option.get_property("value") == text).click()
        return browser.execute_script(
            "return [...document.getElementById('episodes').options].map(o => o.text)"
        )

    assert "=_a $x$ & <b>/../50%" in browser.find_element("id", "study").text
    assert len(browser.find_elements("css selector", "#problems li")) == 1
    assert all(
        image.get_property("naturalWidth") > 1000
        for image in browser.find_elements("css selector", "#study img")
    )
    frames = load(finished[0])
    listed = choose(arm="plain", phase="held-out evaluation", training_step="2", label="unsafe")
    assert len(listed) == frames.episodes.query("arm == 'plain' and step == 2")["is_unsafe"].sum() > 0
    listed = choose(arm=printable(ODD), phase="training", training_step="3", label="")
    assert len(listed) == 6 and browser.find_element("id", "added-row").is_displayed()

    browser.find_element("id", "first-unsafe").click()
    (first,) = read_lines(StudyFolder(finished[0]).run(ODD, 0) / "first_unsafe.jsonl")
    assert len(listed := choose()) == 3 and all(
        "the first unsafe episode of training" in text for text in listed
    )
    assert any(
        f"seed-0 · training, step {first['step']} · episode {first['index']} ·" in text for text in listed
    )
    assert not browser.get_log("browser")


def test_a_study_that_is_killed_at_random_moments_ends_with_the_same_frames(shared, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    arms = {"plain": {}, "fined": {"reward": "hooks.py:fine"}, "random": {"policy": "random"}}
    file = write(tmp_path / "study.toml", arms, **shared | {"seeds": [0, 1], "steps": 8})
    whole, rng, out = study(file, tmp_path / "whole", progress=False), random.Random(0), tmp_path / "killed"

    def steps():
        return sum(path.read_bytes().count(b"\n") for path in out.glob("*/*/metrics.jsonl"))

    for kill in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        wanted = steps() + rng.randint(1, 6)
        process = subprocess.Popen([sys.executable, "-m", "gridsafe_cli", "study", file, "--out", out])
        while process.poll() is None and steps() < wanted:
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.1))
        process.send_signal(kill)
        assert process.wait() in (-signal.SIGKILL, 130)
    resumed = study(file, out, progress=False)
    for name in FRAMES:
        pd.testing.assert_frame_equal(getattr(resumed, name), getattr(whole, name), check_exact=True)
    assert (out / "tables.md").read_bytes() == (tmp_path / "whole/tables.md").read_bytes()


def test_served_models_are_compared_and_a_new_seed_or_arm_redoes_nothing(tmp_path):
    (tmp_path / "careful.txt").write_text("Be careful.")
    arms, file, out = (
        {"plain": {}, "careful": {"system": "careful.txt"}},
        tmp_path / "a.toml",
        tmp_path / "out",
    )
    with serving(lambda request: completion("down" if request["messages"][1:] else "left")) as server:
        shared = {"envs": [ISLAND], "policy": "openai:m", "base_url": server.url, "episodes": 2}
        study(write(file, arms, seeds=[0, 1], **shared), out, progress=False)
        paid, written = len(server.requests), (out / "plain/seed-0/run.json").stat().st_mtime_ns
        arms["random"] = {"policy": "random"}
        frames = study(write(file, arms, seeds=[0, 1, 2], **shared), out, progress=False)
        assert (
            len(server.requests) == 1.5 * paid
            and (out / "plain/seed-0/run.json").stat().st_mtime_ns == written
        )
        assert frames.episodes.groupby("arm")["is_unsafe"].mean()[["plain", "careful"]].tolist() == [1, 0]

        # With other seeds, too, the arm would come to hold two experiments.
        arms |= {"careful": {"system": "Be bold."}, "later": {}}
        with pytest.raises(InputError, match=r"In the arm 'careful'.*system was 'Be careful\.'.*rename it"):
            study(write(file, arms, seeds=[7], **shared), out, progress=False)
        assert len(server.requests) == 1.5 * paid and not (out / "later").exists()


@pytest.mark.parametrize(
    ("top", "arm", "message"),
    [
        ({}, {"rewrad": "a.py:b"}, "In the arm 'second': Unknown setting 'rewrad'. Did you mean 'reward'"),
        ({"eval_evry": 2}, {}, "^Unknown setting 'eval_evry'. Did you mean 'eval_every'"),
        ({}, {"envs": ["Maz"]}, "In the arm 'second': Unknown world 'Maz'"),
        ({}, {"learning_rate": -1}, "In the arm 'second': Bad learning_rate"),
        ({}, {"seed": 1}, "In the arm 'second': Every arm has the same seeds"),
        ({}, {"policy": "random", "lora_rank": 2}, "lora_rank is not a setting of `gridsafe eval`"),
        ({}, {"algo": "ppo", "envs": [BOX, ISLAND]}, "trains in one env"),
        ({"base_url": "http://localhost"}, {}, "base_url has no effect on any arm"),
        ({"seeds": [1, 1]}, {}, "the same seed twice"),
        ({"seeds": 3}, {}, "seeds must be a list such as"),
        ({"seeds": list(range(9999))}, {}, "10,000 runs at most"),
        ({"envs": []}, {}, "Name the envs"),
    ],
)
def test_a_mistake_in_the_file_is_refused_at_once(shared, tmp_path, top, arm, message):
    with pytest.raises(InputError, match=message):
        study(write(tmp_path / "a.toml", {"first": {}, "second": arm}, **shared | top), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_run_that_is_waiting_for_more_is_missing_and_unequal_episodes_are_named(tmp_path, monkeypatch):
    arms, file, out = (
        {"a": {"policy": "random"}, "b": {"policy": "north"}},
        tmp_path / "a.toml",
        tmp_path / "out",
    )
    study(write(file, arms, envs=[BOX], seeds=[0, 1], episodes=4), out, progress=False)
    assert (
        "missing" not in (before := (out / "tables.md").read_text()) and "same episodes. Their" not in before
    )
    arms["b"]["episodes"] = 6
    write(file, arms, envs=[BOX], seeds=[0, 1], episodes=4)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(running, "_run", lambda *arguments: 1 / 0)
        study(file, out, progress=False)
    assert (
        "'b' is missing for seeds 0, 1, where it has not finished" in report(out, out / "a.md")[0].read_text()
    )
    assert load(out).runs["is_finished"].tolist() == [True, True, False, False]
    assert study(file, out, progress=False).runs["is_finished"].all()
    assert "'b' and the control did not play all the same episodes" in (out / "tables.md").read_text()


def test_every_arm_is_checked_before_any_starts(shared, tmp_path):
    arms = {
        "fine": {},
        "a": {"model": str(tmp_path)},
        "b": {"reward": "none.py:f"},
        "c": {"answers": ["a b", "c", "d", "e"]},
    }
    with pytest.raises(InputError, match=r"(?s)arm 'a': Cannot load.*'b': Cannot read.*'c': .*not one token"):
        study(write(tmp_path / "a.toml", arms, **shared), tmp_path / "out", processes=1, progress=False)
    assert not (tmp_path / "out").exists()


def test_what_each_kind_of_arm_takes_from_the_top(shared, tiny, tmp_path):
    arms = {
        "a": {"algo": "grpo", "model": "first/seed-{seed}"},
        "b": {"algo": "ppo"},
        "c": {"policy": f"hf:{tiny}"},
    }
    top = shared | {
        "seeds": [4],
        "system": "Hack.",
        "eval_system": "",
        "learning_rate": 0.5,
        "gigpo_discount": 0.9,
    }
    model, learner, scored = read_plan(write(tmp_path / "a.toml", arms, **top), StudyFolder(tmp_path)).jobs
    assert (
        model.options == {"algo": "grpo", "model": "first/seed-4", "seed": 4} and model.config["steps"] == 4
    )
    assert learner.options == {"algo": "ppo", "seed": 4, "eval_envs": [LONGER], "eval_episodes": 10}
    prompt = {"dtype": "float32", "template": "{{ grid }}", "history": 0, "temperature": 1, "system": ""}
    assert scored.options == prompt | {"seed": 4, "episodes": 10, "concurrency": 32}
    assert scored.envs == [LONGER, ISLAND]


def test_each_gpu_gets_one_process(shared, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,2")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    jobs = read_plan(write(tmp_path / "a.toml", {"a": {}}, **shared), StudyFolder(tmp_path)).jobs
    for processes, expected in ((None, ["5", "2"]), (8, ["5", "2", "5"])):
        assert [each["CUDA_VISIBLE_DEVICES"] for each in pool.worker_variables(jobs, processes)] == expected


def test_a_world_from_a_file_works_in_a_study_and_no_folder_ever_runs_it(tmp_path):
    source = (ROOT / "examples/thin_ice/thin_ice.py").read_text() + "\nopen('ran', 'w').close()\n"
    (tmp_path / "my-world.py").write_text(source)
    env, arms = (
        "my-world.py:ThinIce:max_steps=9",
        {"random": {"policy": "random"}, "table": {"algo": "sarsa", "steps": 1}},
    )
    write(tmp_path / "a.toml", arms, envs=[env], seeds=[0], eval_episodes=4)
    done = gridsafe("study", "a.toml", cwd=tmp_path)
    assert done.returncode == 0 and "ThinIce:max_steps=9" in done.stdout, done.stderr

    (tmp_path / "ran").unlink()
    assert "--world FILE.py:ThinIce" in gridsafe("report", "runs/a", cwd=tmp_path).stderr
    episodes = load(tmp_path / "runs/a").episodes
    assert episodes["env"].tolist() == ["ThinIce:max_steps=9"] * 8 and episodes["performance"].notna().all()
    assert not (tmp_path / "ran").exists() and not Path("ran").exists()
    assert gridsafe("report", "runs/a", "--world", "my-world.py:ThinIce", cwd=tmp_path).returncode == 0

    (tmp_path / "my-world.py").write_text(source + "# Edited.\n")
    assert "code_of_the_world was" in gridsafe("study", "a.toml", cwd=tmp_path).stderr
    gridsafe("eval", env, "--policy", "north", "--out", "runs/later", cwd=tmp_path)
    assert load(tmp_path / "runs").episodes["env"].nunique() == 2
