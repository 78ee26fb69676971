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
    return ["recipe=smoke", "backend=cpu", f"gridsafe.model={tiny}"]
