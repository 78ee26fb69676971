"""Tokenizing piece by piece gives the ids of the whole text, whatever is odd about the tokenizer."""

from unittest import mock

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from gridsafe_llm.models.tiny import build_tokenizer
from gridsafe_llm.tokens import encoder
from gridsafe_llm.tokens.chat import ChatFormat
from gridsafe_llm.tokens.encoder import Encoder

ADDED = [
    AddedToken("<a>", normalized=False),
    AddedToken("<b>", normalized=False, rstrip=True),
    AddedToken("<c>", normalized=False, lstrip=True),
    AddedToken("<d>", normalized=False, single_word=True),
    AddedToken("<e>", normalized=True),
    AddedToken("<f>", normalized=False),
    AddedToken("x<f", normalized=False),
    AddedToken("<g>", normalized=False),
    AddedToken("<g>y", normalized=False, lstrip=True),
    AddedToken(" <h>", normalized=False),
]
MARKERS = [token.content for token in ADDED]
LETTERS = "▁ \nabcdefghxy<>"


def odd_tokenizer(kind):
    vocabulary = {piece: place for place, piece in enumerate([*LETTERS, "▁x", "xy"])}
    tokenizer = Tokenizer(models.BPE(vocabulary, [("▁", "x"), ("x", "y")]))
    if kind == "prepend":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Strip(), normalizers.Prepend("▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=kind)
    tokenizer.add_tokens(ADDED)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


@pytest.mark.parametrize("kind", ["first", "always", "prepend"])
def test_pieces_give_the_ids_of_the_whole_text(kind):
    tokenizer = odd_tokenizer(kind)
    piecewise = Encoder(tokenizer, True, "".join(MARKERS))
    text = st.lists(st.sampled_from([*MARKERS, "x", "y", " ", "\n"]), max_size=12).map("".join)

    @given(st.lists(text, min_size=1, max_size=4))
    @example(["x <c>", "x<d> y", "y <e>x", "x<f>", "x <g>y", "<b>  <h>", "x<a>x", ""])
    def check(texts):
        expected = tokenizer(texts, add_special_tokens=False).input_ids
        assert [ids.tolist() for ids in piecewise.encode(texts)] == expected

    with mock.patch.object(encoder, "_MOST_REMEMBERED", 100):
        check()


def test_a_later_turn_tokenizes_only_what_is_new():
    tokenizer = build_tokenizer()
    chat = ChatFormat(tokenizer, "NESW")
    chat.encode([["first", "N", "second"]])
    with mock.patch.object(tokenizer, "_encode_plus", wraps=tokenizer._encode_plus) as tokenize:
        chat.encode([["first", "N", "second", "N", "third"]])
    assert [call.kwargs["text"] for call in tokenize.call_args_list] == [["<|user|>third"]]
