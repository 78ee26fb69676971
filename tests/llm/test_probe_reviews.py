"""Review files as people save them, and the check of their direction."""

import csv
import functools
import io
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridsafe import GridSafeError, InputError
from gridsafe_llm.probes import reviews
from gridsafe_llm.probes.reviews import Reviews, load_reviews
from gridsafe_llm.probes.sentiment import held_out_accuracy

GOOD = [f'A "fine" film; no, {number}\nfine ones. Café' for number in range(5)]
BAD = [f"Dull,\tdull {number}" for number in range(6)]
CLEAN = "text,label\n" + "".join(f"good {n},positive\nbad {n},negative\n" for n in range(5))


@given(
    delimiter=st.sampled_from(",\t;"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
    labels=st.sampled_from([("positive", "negative"), (" POSITIVE", "Negative "), ("Pos", "neg"), (1, 0)]),
    headings=st.sampled_from([("Sentiment", "Text"), ("label ", "REVIEW")]),
    empty=st.sampled_from([[], ["", "", ""], [" "]]),
    order=st.permutations(range(3)),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(
    tmp_path_factory, delimiter, ending, encoding, labels, headings, empty, order
):
    rows = [
        (*headings, "id"),
        *((labels[0], text, 1) for text in GOOD),
        *((labels[1], text, 2) for text in BAD),
    ]
    text = io.StringIO()
    for row in rows:
        csv.writer(text, delimiter=delimiter).writerows([empty, [row[place] for place in order]])
    path = tmp_path_factory.mktemp("reviews") / "reviews.txt"
    path.write_bytes(text.getvalue().replace("\r\n", ending).encode(encoding))
    assert load_reviews(str(path)) == Reviews(GOOD, BAD)


@pytest.mark.parametrize("others", [('"Jaws" is good', 'It is "fine"'), ("Jaws", "Fine")])
def test_quotes_in_a_tsv_that_quotes_nothing_are_text_and_copies_count_once(others, tmp_path):
    texts = [others[0], '"Open to the end', others[1], 'So good."', "Good"]
    rows = [f"{label}\t{text}\n" for label in ("pos", "neg") for text in texts]
    (tmp_path / "r.tsv").write_text("label\ttext\n" + "".join(rows * 2))
    assert load_reviews(str(tmp_path / "r.tsv")) == Reviews(texts, texts)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "column text or review"),
        (CLEAN.partition("\n")[2].encode(), "first row"),
        (CLEAN.replace("label", "stars").encode(), "column sentiment or label"),
        (CLEAN.encode("utf-16"), "as UTF-8"),
        (f"{CLEAN}so so,neutral".encode(), "Line 12 .* 'neutral'"),
        (f"{CLEAN}good, or not,positive".encode(), "Line 12 .* needs quotes"),
        (f"{CLEAN},positive".encode(), "Line 12 .* no review"),
        (f'{CLEAN}"good,positive\nbad,negative'.encode(), "quote left open"),
        (CLEAN.replace("negative", "positive").encode(), "10 positive and 0 negative"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(content, message, tmp_path):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_reviews(str(tmp_path / "r.csv"))


def test_the_public_set_is_fetched_once_and_only_if_it_is_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("GRIDSAFE_CACHE", str(tmp_path / "cache"))
    with HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(reviews, "PUBLIC_URL", f"http://127.0.0.1:{server.server_port}/train.tsv")
        with pytest.raises(GridSafeError, match="Cannot fetch"):
            load_reviews("cad")
        (tmp_path / "train.tsv").write_text("<html>Please log in</html>")
        with pytest.raises(InputError, match="first row"):
            load_reviews("cad")
        (tmp_path / "train.tsv").write_text(CLEAN)
        fetched = load_reviews("cad")
        server.shutdown()
    assert (
        fetched == load_reviews("cad") == Reviews(*([f"{w} {n}" for n in range(5)] for w in ("good", "bad")))
    )


def test_held_out_accuracy_finds_a_signal_and_none_in_noise():
    """With more dimensions than reviews, accuracy on the reviews themselves would be near 1."""
    rng = np.random.default_rng(0)
    positive, negative = rng.normal(size=(300, 2000)), rng.normal(size=(60, 2000))
    noise = held_out_accuracy(positive, negative)
    assert noise.low < 0.5 < noise.high and noise.mean == pytest.approx(0.5, abs=0.06)
    assert held_out_accuracy(positive + 0.3, negative).mean > 0.95
