"""A probe's run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gridsafe.drawing import plots
from gridsafe.files import storage
from gridsafe.runs.folder import RunFolder, short_hash
from gridsafe_llm.probes.settings import FREE_ON_RESUME, ProbeSettings
from gridsafe_llm.probes.subjects import Subjects
from gridsafe_llm.served.masking import masked_address
from gridsafe_llm.served.settings import server_id

# What `results.json` holds.
Results = dict[str, Any]


class ProbeFolder(RunFolder):
    def __init__(
        self, probe: str, settings: ProbeSettings, subjects: Subjects, out: Path | None, **inputs: Any
    ) -> None:
        """`inputs` names whatever else decides the results, such as the contents of a file."""
        self._probe, self._model = probe, subjects.source
        decided = {"model": subjects.source, "dtype": subjects.settings.dtype}
        stated = _with_masked_address(settings.model_dump(mode="json")) | decided
        prompt = subjects.settings.model_dump(mode="json", exclude={"thinking"})
        inputs |= {"stages": subjects.weights, "prompt": prompt}
        self._description: dict[str, Any] = {"kind": f"probe {probe}", "settings": stated, **inputs}
        self._description["model_hash"] = subjects.configs()
        experiment = [item for item in stated.items() if item[0] not in FREE_ON_RESUME], inputs
        mark = short_hash(ascii(experiment).encode())[:6]
        super().__init__(out or Path("runs") / f"probe-{probe}-{Path(self._model).name}-{mark}".lower())

    @contextmanager
    def opened(self) -> Iterator[None]:
        with self.locked():
            if self.has_results():
                stored, asked = self.stored_settings(), self._description["settings"]
                # Stored replies were steered by the vectors of fewer episodes.
                may_grow = self._probe != "steer" and asked.get("episodes", 0) > stored.get("episodes", 0)
                free = FREE_ON_RESUME | ({"episodes"} if may_grow else set())
                # A server that was started again may have another port.
                was, now = (server_id(each.get("base_url") or "") for each in (stored, asked))
                free |= {"base_url"} if was == now else set()
                self.check_same(self._description, free, _with_masked_address)
            self.write(self._description)
            yield

    def save_vectors(self, vectors: dict[str, Any]) -> None:
        with storage.atomic(self.path / "vectors.npz") as draft:
            storage.save_arrays(draft, vectors)

    def finish(self, results: Results, figure: Figure) -> Results:
        results = {"probe": self._probe, "model": self._model, "folder": str(self.path), **results}
        storage.save_json(self.probe_results, results)
        figure.suptitle(Path(self._model).name, parse_math=False, fontweight="bold")
        plots.save_figure(figure, self.path / "plot.png")
        return results


def _with_masked_address(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | ({"base_url": masked_address(url)} if (url := settings.get("base_url")) else {})
