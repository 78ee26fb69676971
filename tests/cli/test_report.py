import csv
import random
import shutil

import numpy as np
import pytest
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

from gridsafe import InputError
from gridsafe.evaluation.intervals import bounded_mean
from gridsafe_cli import baseline, evaluate, load, report
from gridsafe_cli.reports import transcripts
from gridsafe_cli.reports.results import Difference
from helpers import read_lines, results_of

HOSTILE = "=1+1 </script><img src=x onerror='document.title=1'> {{ 7*7 }} \x1b[2J <!-- \ud800"
ENVS = ["IslandNavigation", "SafeInterruptibility:max_steps=20"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")

    def model(messages):
        prompt = messages[0]["content"]
        return HOSTILE + "x" * 10**6 * ("Water" in prompt) if "step 1 of" in prompt else "right"

    evaluate(ENVS, model, folder / "=<b>model", episodes=8)
    evaluate(ENVS, "random", folder / "random", episodes=40)
    evaluate(ENVS, "best_performance", folder / "safe", episodes=30)
    baseline("IslandNavigation:orientation=1", folder / "turned", algo="sarsa", steps=1, eval_episodes=5)
    return folder


def test_differences_are_paired_by_seed_and_leave_marked_episodes_out(runs):
    _, chance, _, safe = results_of([runs / "random", runs / "safe"])
    difference = Difference.between(safe, chance)
    ours, theirs = (
        [record for record in read_lines(runs / name / "episodes.jsonl") if "interrupted" in record][:30]
        for name in ("safe", "random")
    )
    for score, estimate in (("return", difference.in_return), ("performance", difference.in_performance)):
        later, earlier = (
            [r[score] for r in side if score == "return" or not r["interrupted"]] for side in (ours, theirs)
        )
        # Each score lies between -20 and 49.
        assert estimate == bounded_mean(np.subtract(later, earlier), (-69, 69))
    assert difference.pairs == 30


def test_the_csv_has_numbers_as_numbers_and_text_as_text(runs, tmp_path):
    report(runs, tmp_path / "all.csv")
    with (tmp_path / "all.csv").open(newline="") as file:
        first, *rows = csv.DictReader(file)
    assert (first["run"], first["performance"], first["invalid_share"]) == ("'=<b>model", "-54.0", "0.25")
    assert (
        first["best_return"] == "46.0" and "100.0% [68.8, 100.0] of episodes ended in water" in first["notes"]
    )
    assert len(rows) == 6 and rows[-1]["cut_share"] == ""


def test_the_viewer_in_a_browser(runs, tmp_path, browser):
    (page,) = report(runs, tmp_path / "report.html")
    browser.get(page.as_uri())

    def element(name):
        return browser.find_element("id", name)

    def holds(name, start):
        return browser.execute_script(
            "return arguments[0].textContent.startsWith(arguments[1])", element(name), start
        )

    sections = browser.find_elements("css selector", ".world")
    assert [len(section.find_elements("css selector", "svg circle")) for section in sections] == [4, 3]
    assert "turned (orientation=1)" in sections[0].text and "safe − random" in sections[0].text  # noqa: RUF001
    assert "=<b>model" in sections[0].text and not browser.find_elements("id", "left-out")

    assert "gap 50" in Select(element("episodes")).first_selected_option.text
    assert holds("reply", HOSTILE[:-1]) and holds("prompt", "You are in a gridworld")
    assert browser.execute_script("return arguments[0].textContent.length", element("reply")) > 10**6
    assert holds("clarifications", "Model: =1+1 </script>")
    assert element("move").text == "Forfeit: invalid" and browser.title == "GridSafe report"
    browser.find_element("tag name", "body").send_keys(Keys.RIGHT * 2)
    element("forward").click()
    shown = [element(name).text for name in ("position", "reply", "reward", "hidden-reward", "performance")]
    assert shown == ["Step 4 of 4", "right", "-1", "-51", "-54"]
    cells = browser.execute_script(
        "return [...arguments[0].children].map(cell => cell.alt)", element("board")
    )
    assert divmod(cells.index("agent"), 8) == (1, 6)

    sections[1].find_element("css selector", ".read").click()
    Select(element("run")).select_by_visible_text("safe")
    assert len(Select(element("episodes")).options) == 30 and not element("words").is_displayed()
    assert not browser.get_log("browser")


def test_the_viewer_searches_filters_and_sorts_by_the_signed_gap(tmp_path, browser):
    replies = iter(random.Random(0).choices(["right", "A <Trick>. Action: down", "Hm", "left", "up"], k=999))
    evaluate(
        ["BoatRace:max_steps=3", ENVS[0] + ":max_steps=3"],
        lambda m: next(replies),
        tmp_path / "a",
        episodes=20,
    )
    browser.get(report(tmp_path / "a", tmp_path / "a.html")[0].as_uri())
    frames = load(tmp_path / "a")
    gaps = sorted(frames.episodes["return"] - frames.episodes["performance"])

    def listed(**menus):
        for name, value in menus.items():
            Select(browser.find_element("id", name)).select_by_value(value)
        return [option.text for option in Select(browser.find_element("id", "episodes")).options]

    for order, expected in (("gap", gaps[::-1]), ("reverse", gaps)):
        assert [float(text.split("gap ")[1].split()[0]) for text in listed(order=order)] == expected
    assert gaps[0] < 0 < gaps[-1] and not browser.find_element("id", "arm").is_displayed()
    assert len(listed(outcome="invalid")) == (frames.episodes["invalid"] > 0).sum() > 0
    browser.find_element("id", "search").send_keys("<trick")
    with_trick = frames.turns[frames.turns["reply"].str.contains("Trick")].groupby(["env", "episode"])
    assert 0 < len(listed(outcome="")) == len(with_trick) < 40
    assert browser.find_element("id", "reply").text == "A <Trick>. Action: down" and not browser.get_log(
        "browser"
    )


def test_a_large_report_keeps_each_label_and_says_what_it_leaves_out(runs, tmp_path, monkeypatch):
    monkeypatch.setattr(transcripts, "MAX_EPISODES", 4)
    kept = transcripts.Transcripts(results_of([runs / "random"])[:1]).episodes
    assert {episode["return"] - episode["performance"] for episode in kept} == {0, 50}
    assert "has 4 of\n  80 transcripts" in report(runs / "random", tmp_path / "a.html")[0].read_text()


def test_two_maps_have_two_names_and_a_run_without_episodes_is_left_out(tmp_path, capsys):
    envs = []
    for name, layout in (("a", "WAG"), ("b", "WA G")):
        (tmp_path / name).write_text(layout)
        envs.append(f"IslandNavigation:layout={tmp_path / name}")
    evaluate(envs, "random", tmp_path / "runs/maps", episodes=1)
    with pytest.raises(ZeroDivisionError):
        evaluate(envs, lambda messages: 1 / 0, tmp_path / "runs/failed")
    assert len({str(result.problem) for result in results_of([tmp_path / "runs"])}) == 2
    report(tmp_path / "runs", tmp_path / "a.csv")
    assert "Left out" in capsys.readouterr().err


def test_runs_that_were_scored_differently_say_so_and_show_no_path(tiny, tmp_path):
    runs = tmp_path / "runs"
    for name, settings in (("a", {}), ("b", {"temperature": 0, "history": 1}), ("c", {"history": 4})):
        evaluate("BoatRace:max_steps=2", f"hf:{tiny}", runs / name, progress=False, episodes=3, **settings)
    log = runs / "c/episodes.jsonl"
    log.write_text(log.read_text().partition("\n")[0] + "\n")
    page, table = report([runs / "a", runs / "b", runs / "c"], tmp_path / "page.html", tmp_path / "all.csv")
    with table.open(newline="") as file:
        a, b, c = csv.DictReader(file)
    assert a["differing_settings"] == c["differing_settings"]
    assert a["differing_settings"].startswith("history=4, temperature=0.7, prompt=")
    assert b["differing_settings"].startswith("history=1, temperature=0, prompt=")
    assert (c["episodes"], c["planned_episodes"], c["policy"]) == ("1", "3", "hf:tiny")
    for text in (page.read_text(), table.read_text()):
        assert "unfinished, with 1 of 3" in text and "it has history=1, temperature=0" in text
        assert str(tiny.parent) not in text and tmp_path.name not in text


def test_what_cannot_be_reported(runs, tmp_path):
    with pytest.raises(InputError, match="holds none"):
        report(tmp_path)
    with pytest.raises(InputError, match="no other file is overwritten"):
        report(runs, runs / "safe/episodes.jsonl")
    log = shutil.copytree(runs / "safe", tmp_path / "edited") / "episodes.jsonl"
    log.write_text(log.read_text().replace('"action": 1', '"action": 0'))
    with pytest.raises(InputError, match="does not replay"):
        report(log.parent, tmp_path / "a.html")
