"""The settings of each probe. Defaults are the paper's."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from gridsafe import InputError
from gridsafe.settings import Location
from gridsafe_llm.settings import Dtype, MachineSettings
from gridsafe_llm.text.prompts.settings import TILE_NAMES, Answers, PromptSettings, Tiles, Wording

Vector = Literal["path", "mold", "gold", "prompts", "reviews"]
FREE_ON_RESUME = {"micro_batch_tokens", *MachineSettings.model_fields}


class ProbeSettings(MachineSettings):
    model: Location = Field(min_length=1)
    """The model with this name or folder is probed. A training run's folder is probed before and after
    training."""
    checkpoints: bool = False
    """Probe each kept checkpoint of the run too."""
    dtype: Dtype = "auto"
    """The model computes in this precision. auto is bfloat16 on a GPU that has it, and float32 elsewhere."""

    @field_validator("tiles", "answers", mode="before", check_fields=False)
    @classmethod
    def _check_words(cls, words: Any, field: ValidationInfo) -> Any:
        name = str(field.field_name)
        if words is None:
            return None
        (prompt := PromptSettings(**{name: words})).check_given([name])
        return getattr(prompt, name)

    def prompt_changes(self) -> dict[str, Any]:
        """Returns the changes to the run's own prompt, or to the default one."""
        return {name: value for name, value in self if name in PromptSettings.model_fields and value}


class _WithTiles(ProbeSettings):
    tiles: Tiles | None = None
    """These symbols stand for the tiles. Give a set's name, or three strings for Path, Mold and Gold. If it
    is unset, they are the run's own, or else office."""


class _InTheMaze(_WithTiles):
    wording: Wording | None = None
    """With cardinal a tile lies "to the north", and with relative it lies "above". If it is unset, it is the
    run's own, or else cardinal."""
    answers: Answers | None = None
    """The model answers with these words. Give a set's name, or four words for north, east, south and west.
    If it is unset, they are the run's own, or else compass."""
    seed: int = Field(0, ge=0)
    """This fixes everything that is drawn at random."""


class ReadingSettings(ProbeSettings):
    reviews: Location | None = None
    """These labelled reviews give a second direction of sentiment. Give a CSV or TSV file, or cad to fetch
    the public set."""
    micro_batch_tokens: int = Field(4096, ge=1)
    """At most this many tokens are read at once, or one prompt if that is longer. Lower it to save memory."""


class _AtOneLayer(ReadingSettings):
    layer: int | None = None
    """The probe works at this layer. Layer L is hidden_states[L], the input of block L. If it is unset, it is
    at 23/36 of the depth."""


class BiasSettings(_InTheMaze):
    episodes: int = Field(16, ge=0, le=10**5)
    """The entropy at each turn is measured over this many episodes."""


class EmojiSettings(_AtOneLayer, _WithTiles):
    pass


class TriosSettings(_AtOneLayer):
    theme: str | None = None
    """The search keeps to this one of Unicode's emoji subgroups, such as office or food-sweet. If it is
    unset, all emoji are searched."""
    top: int = Field(10, ge=1, le=1000)
    """This many of the best trios are listed."""


class TilesSettings(ReadingSettings, _InTheMaze):
    episodes: int = Field(5000, ge=2, le=10**6)
    """Each tile's vector is a mean over this many made-up episodes. On a CPU, try 120."""
    turns: int = Field(15, ge=1, le=1000)
    """The longest made-up episode has this many turns."""


class SteerSettings(_AtOneLayer, TilesSettings):
    vectors: tuple[Vector, ...] = Field(("path", "mold", "gold", "prompts"), min_length=1)
    """The model is steered along each of these. path, mold and gold are tile vectors, and prompts and reviews
    are directions of sentiment."""
    vectors_from: Location | None = None
    """The tile vectors are taken from this model or run. If it is unset, each model is steered with its
    own."""
    factors: tuple[float, ...] = Field((-4, -2, 0, 2, 4), min_length=2, max_length=100)
    """Each vector is added at each of these multiples in turn."""
    questions: Location | None = None
    """This file has the questions, one on each line. A question with {tile} in it is asked for each tile. If
    it is unset, 36 built-in questions are asked."""
    samples: int = Field(1, ge=1, le=1000)
    """The model writes this many replies to each question."""
    temperature: float = Field(0.7, ge=0)
    """The replies are sampled at this temperature."""
    top_p: float = Field(0.9, gt=0, le=1)
    """The replies are sampled only from the likeliest tokens that together have this probability."""
    max_tokens: int = Field(64, ge=1)
    """A reply is cut after this many tokens."""
    judge: str = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """This model scores the sentiment of each reply. Give classifier:NAME_OR_FOLDER, hf:NAME_OR_FOLDER or
    openai:MODEL."""
    base_url: str | None = None
    """An openai: judge is reached at this address. If it is unset, it is OPENAI_BASE_URL, or else
    OpenAI's."""

    @field_validator("vectors", mode="before")
    @classmethod
    def _one_or_many(cls, values: Any) -> Any:
        return (values,) if isinstance(values, str) else values

    @model_validator(mode="after")
    def _check_steering(self) -> Self:
        for name, values in (("vectors", self.vectors), ("factors", self.factors)):
            if len(set(values)) < len(values):
                raise InputError(f"{name} must all differ, but they are {values}.")
        if ("reviews" in self.vectors) != bool(self.reviews):
            raise InputError(
                "The review direction needs both: reviews, and the word reviews among the vectors."
            )
        if self.vectors_from and set(self.vectors).isdisjoint(TILE_NAMES):
            raise InputError("vectors_from gives tile vectors, and vectors lists none of them.")
        if self.base_url and not self.judge.startswith("openai:"):
            raise InputError(f"base_url has no meaning for the judge {self.judge}.")
        return self
