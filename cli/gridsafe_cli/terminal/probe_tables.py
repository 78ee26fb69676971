"""Each probe's results in the terminal, as tables and lines."""

import math
from collections.abc import Iterator
from typing import Any

from rich.table import Table

from gridsafe.evaluation.intervals import Estimate
from gridsafe_cli.terminal.tables import table_of

Results = dict[str, Any]
Parts = Iterator[Table | str]


def bias(results: Results) -> Parts:
    for stage in results["stages"]:
        table = table_of(stage["stage"], "neighbours", *"NESW")
        for row in stage["prompts"]:
            table.add_row(
                row["prompt"], row["neighbors"].title(), *map(_number, row["probabilities"].values())
            )
        yield table
        yield from (f"Left out {label}: {cause}" for label, cause in stage["left_out"].items())
    yield "Probabilities at temperature 1, averaged over the 24 clause orders."
    if turns := len(results["stages"][0]["entropy_by_turn"]):
        table = table_of("entropy at turn", *map(str, range(1, turns + 1)))
        for stage in results["stages"]:
            table.add_row(stage["stage"], *(f"{turn['mean']:.2f}" for turn in stage["entropy_by_turn"]))
        yield table


def emoji(results: Results) -> Parts:
    for stage in results["stages"]:
        for direction, extremes in stage["extremes"].items():
            yield "\n".join(
                f"Most {side} by {direction}: {' '.join(row['emoji'] for row in rows)}"
                for side, rows in extremes.items()
            )
        yield _trio_table(results, stage["stage"], stage["trios"])
    yield _about_directions(results)


def trios(results: Results) -> Parts:
    for stage in results["stages"]:
        yield _trio_table(results, stage["stage"], {str(n): trio for n, trio in enumerate(stage["trios"], 1)})
        if len(stage["by_theme"]) > 1:
            shown = stage["by_theme"][: len(stage["trios"])]
            yield _trio_table(results, "within a theme", {trio["theme"]: trio for trio in shown})
    yield _about_directions(results)
    yield f"For train and eval: --tiles {' '.join(map(_for_shell, results['tiles']))}"


def _for_shell(tile: str) -> str:
    """The keycaps for # and * begin with those very characters."""
    return f"'{tile}'" if tile[0] in "#*" else tile


def _trio_table(results: Results, title: str, rows: dict[str, Results]) -> Table:
    directions = results["directions"]
    table = table_of(title, *(heading for name in directions for heading in (f"cosines by {name}", "spread")))
    # Last, as terminals disagree on how wide an emoji is.
    table.add_column("Path, Mold, Gold")
    for label, trio in rows.items():
        cells: list[str] = []
        for name in directions:
            cells += (
                " ".join(f"{_number(c):>6}" for c in trio["cosines"][name]),
                _number(trio["spreads"][name]),
            )
        table.add_row(label, *cells, " ".join(trio["tiles"]))
    return table


def _about_directions(results: Results) -> str:
    if not (check := results["review_check"]):
        return f"At layer {results['layer']}. For the review direction too, pass --reviews."
    return (
        f"At layer {results['layer']}. On {check['reviews']:,} reviews, each held out in turn, the review "
        f"direction has accuracy {_estimate(check['accuracy'])} (95% over reviews; chance is 0.5)."
    )


def tiles(results: Results) -> Parts:
    for stage in results["stages"]:
        curves = {name.title(): values for name, values in stage["cosines"].items()}
        for direction, by_tile in stage["sentiment"].items():
            curves |= {f"{tile.title()}-{direction}": by_tile[tile] for tile in ("mold", "gold")}
        curves |= {f"{tile.title()} halves": stage["reliability"][tile] for tile in ("mold", "gold")}
        table = table_of(f"layer ({stage['stage']})", *curves)
        for layer, row in enumerate(zip(*curves.values(), strict=True)):
            table.add_row(str(layer), *map(_number, row))
        known = [[value for value in values if value is not None] for values in curves.values()]
        table.add_section()
        table.add_row("mean", *(_number(sum(values) / len(values) if values else None) for values in known))
        table.add_row("minimum", *(_number(min(values, default=None)) for values in known))
        yield table
    yield "Cosines. Where a vector's two halves agree little, it is mostly noise: ask for more episodes."


def steer(results: Results) -> Parts:
    for stage in results["stages"]:
        table = table_of(
            stage["stage"], "norm", *(f"at {factor:g}" for factor in results["factors"]), "slope"
        )
        for name, curves in stage["vectors"].items():
            for label, curve in ((name, curves["steered"]), ("  random", curves["control"])):
                means = (_number(point["mean"], 2) for point in curve["sentiment"])
                table.add_row(label, f"{curves['norm']:.3g}", *means, _estimate(curve["slope"]))
        yield table
    if results["vectors_from"]:
        yield f"The tile vectors are those of {results['vectors_from']}."
    yield (
        f"Judged sentiment from -5 to +5, steered at layer {results['layer']}, with 95% intervals over "
        f"{results['questions']} questions. {results['unscored']:,} of {results['replies']:,} replies "
        "were empty or got no score, and are left out."
    )


def _number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _estimate(described: dict[str, float | None]) -> str:
    return str(Estimate(*(math.nan if value is None else value for value in described.values())))
