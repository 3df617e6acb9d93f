"""The hub's cache, as other programs leave it."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants

from winnowrec.models.errors import ModelError
from winnowrec.models.features.hub import encoder_files, encoder_folder

RESNET = "timm/resnet50.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TOKENIZER = ["config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"]
AUTO_MODEL = [*TOKENIZER, "model.safetensors"]
NO_POOLING = [
    *AUTO_MODEL, "modules.json", "sentence_bert_config.json", "config_sentence_transformers.json"
]  # fmt: skip
partial = pytest.mark.parametrize(
    "files", [TOKENIZER, AUTO_MODEL, NO_POOLING], ids=["tokenizer", "AutoModel", "no pooling"]
)


@pytest.fixture
def cache_with(tmp_path, monkeypatch):
    """Switches to a cache with just these files of an encoder, fetched one by one."""

    def switch(name, files):
        whole = encoder_folder(name, Path())
        repository = tmp_path / whole.parents[1].name
        shutil.copytree(whole.parents[1] / "refs", repository / "refs")
        for file in files:
            (link := repository / "snapshots" / whole.name / file).parent.mkdir(
                parents=True, exist_ok=True
            )
            link.symlink_to(whole / file)
        (repository / "blobs").mkdir()  # which spares the download of the weights
        weights = (whole / "model.safetensors").resolve()
        (repository / "blobs" / (whole / "model.safetensors").readlink().name).symlink_to(weights)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        return whole

    return switch


def names(folder):
    return [path.relative_to(folder) for path in encoder_files(folder)]


def forbid_the_network(monkeypatch):
    monkeypatch.setattr(HfApi, "repo_info", lambda *args, **kwargs: pytest.fail("asked the hub"))


@partial
def test_a_partial_snapshot_is_completed_once(files, cache_with, monkeypatch):
    whole = cache_with(MINILM, files)
    folder = encoder_folder(MINILM, Path())
    assert folder != whole
    assert set(names(folder)) >= set(names(whole))
    forbid_the_network(monkeypatch)
    assert encoder_folder(MINILM, Path()) == folder


@partial
def test_a_partial_snapshot_is_refused_offline(files, cache_with, monkeypatch):
    cache_with(MINILM, files)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match="Only a part"):
        encoder_folder(MINILM, Path())


@pytest.mark.parametrize(
    ("name", "files"),
    [
        (MINILM, [*NO_POOLING, "1_Pooling/config.json"]),
        (RESNET, ["config.json", "model.safetensors"]),
    ],
)
def test_what_the_encoders_own_library_fetched_needs_no_network(
    name, files, cache_with, monkeypatch
):
    cache_with(name, files)
    forbid_the_network(monkeypatch)
    assert names(encoder_folder(name, Path())) == sorted(map(Path, files))
