import os

import pytest

os.environ["HF_HUB_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from gridsafe_llm.models.tiny import save_tiny_model

    save_tiny_model(folder := tmp_path_factory.mktemp("models") / "tiny")
    return folder


@pytest.fixture(scope="session")
def smoke(tiny):
    # Some CPUs would otherwise use bfloat16, and the tests' margins are for float32.
    return ["recipe=smoke", "backend=cpu", "gridsafe.dtype=float32", f"gridsafe.model={tiny}"]
