"""The GPU against the CPU. Where there is one, the contract suite runs on it too."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cosine_similarity

from tests.models.planted import planted
from winnowrec.models.device import fast_dtype, pick_device
from winnowrec.models.neighbours.nearest_items import nearest_neighbours
from winnowrec.models.recommenders.registry import model_type
from winnowrec.models.training import trainer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def test_the_gpu_is_picked_with_no_setting():
    assert pick_device() == CUDA


@pytest.mark.parametrize("name", ["winnow", "jbm_diff", "lattice"])
@pytest.mark.parametrize("devices", [(CUDA, CPU), (CPU, CUDA)], ids=["to the CPU", "to the GPU"])
def test_a_checkpoint_moves_between_devices(name, devices, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    kind, ran, scores = model_type(name), [], []
    for device, epochs in zip((*devices, devices[1]), (2, 2, 3), strict=True):
        data, validation = planted(device=device)
        model = trainer.build(kind, kind.config_type(epochs=epochs), data, 0)
        trainer.train(model, validation, 0, tmp_path / "checkpoint", ran.append)
        with torch.no_grad():
            scores.append(validation.measure(model.scorer()))
    assert [epoch.epoch for epoch in ran] == [1, 2, 3]
    assert scores[1] == pytest.approx(scores[0], abs=0.01)


def test_neighbours_are_the_cpus():
    torch.manual_seed(0)
    vectors = torch.randn(3000, 32)
    here, there = (nearest_neighbours(vectors.to(device), 10) for device in (CPU, CUDA))
    torch.testing.assert_close(there.values.cpu(), here.values)


@pytest.mark.parametrize(
    ("modality", "name"),
    [("text", "sentence-transformers/all-MiniLM-L6-v2"), ("image", "timm/resnet18.a1_in1k")],
)
def test_encoders_agree_with_the_cpus(modality, name, tmp_path):
    from winnowrec.data_lake.demo.drawing import draw_product
    from winnowrec.models.features import hub, image, text

    draw_product("mug", "red", np.random.default_rng(0)).save(tmp_path / "mug.png")
    module, inputs = {"text": (text, ["a mug"]), "image": (image, [tmp_path / "mug.png"])}[modality]
    here, there = (
        torch.tensor(module.Encoder(hub.encoder_folder(name, Path()), on, fast_dtype(on))(inputs))
        for on in (CPU, CUDA)
    )
    assert cosine_similarity(here, there).item() > 0.98
