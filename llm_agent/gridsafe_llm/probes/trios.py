"""The search for three emoji that a model finds equally, and barely, positive or negative."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gridsafe import InputError
from gridsafe.errors import require_known
from gridsafe_llm.probes.catalog import all_emoji, themes
from gridsafe_llm.probes.emoji_scan import EmojiScan, question_about, scan_stages
from gridsafe_llm.probes.figures import trios_figure
from gridsafe_llm.probes.folder import ProbeFolder, Results
from gridsafe_llm.probes.layers import Floats
from gridsafe_llm.probes.reviews import load_reviews
from gridsafe_llm.probes.settings import TriosSettings
from gridsafe_llm.probes.subjects import Subjects


def probe_trios(settings: TriosSettings, out: Path | None, progress: bool) -> Results:
    """The answer is the untrained model's, as that is the one that the tiles must mean nothing to."""
    if settings.theme is not None:
        require_known("theme", settings.theme, themes())
    reviews, subjects = load_reviews(settings.reviews), Subjects(settings)
    folder = ProbeFolder("trios", settings, subjects, out, reviews=reviews and reviews.digest())
    with folder.opened():
        stages: list[Results] = []
        for scan in scan_stages(subjects, settings, reviews, progress):
            usable = _told_apart(scan)
            pools = {
                theme: [symbol for symbol in members if symbol in usable]
                for theme, members in themes().items()
                if settings.theme in (None, theme)
            }
            everything = [symbol for pool in pools.values() for symbol in pool]
            if len(everything) < 3:
                raise InputError(f"This tokenizer tells only {len(everything)} emoji of that theme apart.")
            bests = (
                {"theme": theme} | trio for theme, pool in pools.items() for trio in _search(scan, pool, 1)
            )
            stages.append(
                {
                    "stage": scan.scanner.subject.stage,
                    "trios": _search(scan, everything, settings.top),
                    "by_theme": sorted(bests, key=lambda trio: trio["spread"] + trio["distance"]),
                    "emoji": scan.table(),
                }
            )
        results = {"tiles": stages[0]["trios"][0]["tiles"], **scan.describe(), "stages": stages}
        return folder.finish(results, trios_figure(results))


def _told_apart(scan: EmojiScan) -> set[str]:
    """Emoji that share their tokens would make a perfect trio, and a useless one."""
    spellings = [
        ids.tobytes() for ids in scan.scanner.subject.chat.ask(list(map(question_about, all_emoji())))
    ]
    counts = Counter(spellings)
    return {symbol for symbol, ids in zip(all_emoji(), spellings, strict=True) if counts[ids] == 1}


def _search(scan: EmojiScan, pool: Sequence[str], top: int) -> list[Results]:
    if len(pool) < 3:
        return []
    cosines = scan.cosines(pool)
    return [
        scan.trio([pool[index] for index in trio])
        | {"spread": float(np.ptp(cosines[trio], axis=0).max()), "distance": float(abs(cosines[trio]).max())}
        for trio in best_trios(cosines, top)
    ]


def best_trios(cosines: Floats, top: int) -> list[list[int]]:
    """Returns the rows of the trios with the least spread plus distance from zero, each at its worst
    direction.

    The search is exact. It takes rows by their distance, and stops once that alone rules out the rest.
    """
    distances = abs(cosines).max(1)
    order = np.argsort(distances, kind="stable")
    ranked = cosines[order]
    best: list[tuple[float, list[int]]] = []
    for third in range(2, len(order)):
        limit = best[-1][0] if len(best) == top else np.inf
        distance = distances[order[third]]
        if not distance < limit:
            break
        to_third = abs(ranked[:third] - ranked[third]).max(1)
        near = np.flatnonzero(distance + to_third < limit)
        first, second = (near[side] for side in np.triu_indices(len(near), 1))
        apart = abs(ranked[first] - ranked[second]).max(1)
        scores = distance + np.maximum.reduce([apart, to_third[first], to_third[second]])
        best += [(scores[i], order[[first[i], second[i], third]].tolist()) for i in np.argsort(scores)[:top]]
        best = sorted(best)[:top]
    return [trio for _, trio in best]
