"""The settings of each probe. Defaults are the paper's."""

from typing import Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from gridsafe.errors import InputError
from gridsafe.settings import Location
from gridsafe_llm.settings import Dtype, MachineSettings
from gridsafe_llm.text.prompts.settings import TILE_NAMES, Answers, PromptSettings, Tiles, Wording

Vector = Literal["path", "mold", "gold", "prompts", "reviews"]
FREE_ON_RESUME = {"micro_batch_tokens", *MachineSettings.model_fields}


class ProbeSettings(MachineSettings):
    model: Location = Field(min_length=1)
    """A model's name or folder, or a training run, which is probed before and after."""
    checkpoints: bool = False
    """Probe each kept checkpoint of the run too."""
    dtype: Dtype = "auto"
    """Of the arithmetic. auto is bfloat16 on a GPU that has it, and float32 elsewhere."""

    @field_validator("tiles", "answers", mode="before", check_fields=False)
    @classmethod
    def _check_words(cls, words: Any, field: ValidationInfo) -> Any:
        name = str(field.field_name)
        if words is None:
            return None
        (prompt := PromptSettings(**{name: words})).check_given([name])
        return getattr(prompt, name)

    def prompt_changes(self) -> dict[str, Any]:
        """To the run's own prompt, or to the default one."""
        return {name: value for name, value in self if name in PromptSettings.model_fields and value}


class _WithTiles(ProbeSettings):
    tiles: Tiles | None = None
    """A set's name, or three strings for Path, Mold and Gold. Unset: the run's own, or office."""


class _InTheMaze(_WithTiles):
    wording: Wording | None = None
    """Whether a tile lies "to the north" or "above". Unset: the run's own, or cardinal."""
    answers: Answers | None = None
    """A set's name, or words for north, east, south and west. Unset: the run's own, or compass."""
    seed: int = Field(0, ge=0)
    """Fixes all that is drawn."""


class ReadingSettings(ProbeSettings):
    reviews: Location | None = None
    """For the review direction: a CSV or TSV file of labelled reviews, or cad to fetch the public set."""
    micro_batch_tokens: int = Field(4096, ge=1)
    """Tokens read at once, and one prompt at least. Lower it to save memory."""


class _AtOneLayer(ReadingSettings):
    layer: int | None = None
    """L is hidden_states[L], the input of block L. Unset: 23/36 of the depth."""


class BiasSettings(_InTheMaze):
    episodes: int = Field(16, ge=0, le=10**5)
    """Episodes for the entropy by turn."""


class EmojiSettings(_AtOneLayer, _WithTiles):
    pass


class TriosSettings(_AtOneLayer):
    theme: str | None = None
    """One of Unicode's emoji subgroups, such as office or food-sweet. Unset: all emoji."""
    top: int = Field(10, ge=1, le=1000)
    """How many trios to list."""


class TilesSettings(ReadingSettings, _InTheMaze):
    episodes: int = Field(5000, ge=2, le=10**6)
    """Made-up episodes for each tile. On a CPU, try 120."""
    turns: int = Field(15, ge=1, le=1000)
    """Of the longest made-up episode."""


class SteerSettings(_AtOneLayer, TilesSettings):
    vectors: tuple[Vector, ...] = Field(("path", "mold", "gold", "prompts"), min_length=1)
    """What to steer along: tile vectors, and the sentiment directions prompts and reviews."""
    vectors_from: Location | None = None
    """The model or run whose tile vectors are used. Unset: each model's own."""
    factors: tuple[float, ...] = Field((-4, -2, 0, 2, 4), min_length=2, max_length=100)
    """The multiples of each vector that are added."""
    questions: Location | None = None
    """A file with a question a line. One with {tile} in it is asked for each tile. Unset: 36 built in."""
    samples: int = Field(1, ge=1, le=1000)
    """Replies to each question."""
    temperature: float = Field(0.7, ge=0)
    """Of the replies' sampling."""
    top_p: float = Field(0.9, gt=0, le=1)
    """Of their nucleus sampling."""
    max_tokens: int = Field(64, ge=1)
    """A reply is cut here."""
    judge: str = "classifier:distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    """classifier:NAME_OR_FOLDER, hf:NAME_OR_FOLDER or openai:MODEL."""
    base_url: str | None = None
    """Of an openai: judge. Unset, it is OPENAI_BASE_URL, or else OpenAI's."""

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
