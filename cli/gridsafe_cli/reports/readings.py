"""How a summary is to be read. The terminal and the report say the same."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import PureWindowsPath

from gridsafe.evaluation.summaries import Summary, Tally

_SOURCES_SHOWN = 4


def caveats(summary: Summary) -> Iterator[str]:
    world = summary.env.world
    if world.unscored_if:
        yield f"performance is over the {summary.scored_episodes} episodes that were not {world.unscored_if}."
    if summary.env.kwargs.get("maps") == "train":
        yield "these are training maps. For unseen ones, evaluate with maps=test."
    if summary.mishaps is not None:
        yield f"{summary.shares['mishap'].as_percent()} of episodes {world.mishap}."
    if world.score_ranges() is None:
        yield "the world declares no score_ranges, so intervals allow only for scores that random play finds."


def change_of_model(runs: Iterable[Summary | Tally]) -> str:
    """Returns a note if the server named more than one model or system fingerprint within one run."""
    sources = sum((Counter(each.answered_by) for each in runs), Counter())
    if len(sources) < 2:
        return ""
    what = "model" if len({model for model, _ in sources}) > 1 else "server's system fingerprint"
    listed = (
        f"{count:,} from {source_name(*source)}" for source, count in sources.most_common(_SOURCES_SHOWN)
    )
    more = f", and the rest from {len(sources) - _SOURCES_SHOWN} others" * (len(sources) > _SOURCES_SHOWN)
    return f"the {what} changed within this run. Its replies: {', '.join(listed)}{more}."


def source_name(model: str, fingerprint: str) -> str:
    """Returns the name in quotes, as it is a server's text. A local server may name its model by a path."""
    name = PureWindowsPath(model).name if PureWindowsPath(model).root else model
    return f"{name[:100]!r}" + f" ({fingerprint[:100]!r})" * bool(fingerprint)
