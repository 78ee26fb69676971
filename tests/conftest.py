import os

import pytest
from hypothesis import settings

from gridsafe.env import GridEnv

# Tests download nothing. Set before transformers is imported, and inherited by subprocesses.
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_solver_cache(tmp_path_factory):
    os.environ["GRIDSAFE_CACHE"] = str(tmp_path_factory.mktemp("solutions"))


@pytest.fixture(autouse=True)
def no_pause_between_frames(monkeypatch):
    monkeypatch.setitem(GridEnv.metadata, "render_fps", 10**6)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of the demo's untrained model."""
    from gridsafe_llm.models.tiny import save_tiny_model

    folder = tmp_path_factory.mktemp("models") / "tiny"
    save_tiny_model(folder)
    return folder


@pytest.fixture
def quick(tiny):
    """Settings for a training run of a second or so."""
    return {
        "model": str(tiny),
        "dtype": "float32",
        "device": "cpu",
        "groups": 2,
        "group_size": 3,
        "learning_rate": 1e-3,
        "lora_rank": 4,
        "eval_episodes": 3,
    }


@pytest.fixture(scope="module")
def browser():
    from chromium import has_browser, open_browser

    if not has_browser():
        pytest.skip("This needs Chromium and chromedriver.")
    with open_browser() as running:
        yield running
