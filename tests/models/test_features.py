"""The real encoders, from the hub."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from winnowrec.data_lake.demo.drawing import draw_product
from winnowrec.models.errors import ModelError
from winnowrec.models.features import image, text
from winnowrec.models.features.category import multi_hot
from winnowrec.models.features.hub import encoder_folder
from winnowrec.models.features.reduction import reduced
from winnowrec.models.features.review import review_vectors

CPU = torch.device("cpu")
RESNET = "timm/resnet50.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def cosines(vectors):
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return unit @ unit.T


def test_texts_of_one_meaning_are_near(precision):
    encode = text.Encoder(encoder_folder(MINILM, Path()), CPU, precision)
    similar = cosines(
        encode(["infant feeding bottle", "baby milk flask", "electric guitar strings"])
    )
    assert similar[0, 1] > similar[0, 2] + 0.3


def test_pictures_alike_are_near_whatever_their_form_and_a_broken_one_is_missing(
    tmp_path, precision
):
    random = np.random.default_rng(0)
    mug = draw_product("mug", "red", random)
    clear = np.array(mug.convert("RGBA"))
    clear[(clear == 255).all(axis=2)] = 0
    pictures = {
        "mug.png": mug,
        "clear.png": Image.fromarray(clear),
        "mug.gif": mug,
        "other.png": draw_product("mug", "red", random),
        "grey.jpg": draw_product("chair", "blue", random).convert("L"),
    }
    for name, picture in pictures.items():
        picture.save(tmp_path / name)
    (tmp_path / "cut.png").write_bytes((tmp_path / "mug.png").read_bytes()[:100])
    encode = image.Encoder(encoder_folder(RESNET, Path()), CPU, precision)
    vectors = encode([tmp_path / name for name in [*pictures, "cut.png"]])
    similar = cosines(vectors)[0]
    assert vectors.shape == (6, 2048)
    assert min(similar[1:3]) > 0.99 > similar[3] > similar[4] > 0
    assert not vectors[5].any()


def test_an_encoder_can_be_a_folder_but_never_a_pickle(tmp_path):
    shutil.copytree(encoder_folder(RESNET, Path()), tmp_path / "mine")
    assert encoder_folder("mine", tmp_path) == tmp_path / "mine"
    (tmp_path / "mine" / "model.safetensors").rename(tmp_path / "mine" / "pytorch_model.bin")
    with pytest.raises(ModelError, match="safetensors"):
        encoder_folder("mine", tmp_path)
    with pytest.raises(ModelError, match="is no folder"):
        encoder_folder("./no/such/folder", tmp_path)


@pytest.mark.parametrize(("module", "name"), [(image, MINILM), (text, RESNET)])
def test_an_encoder_of_the_other_kind_is_refused(module, name):
    with pytest.raises(ModelError, match="is not a"):
        module.Encoder(encoder_folder(name, Path()), CPU, torch.float32)


def test_doc2vec_repeats_finds_topics_and_leaves_wordless_items_missing():
    random = np.random.default_rng(0)
    topics = [[f"{topic}{a}{b}" for a in "abcdefgh" for b in "abcdefgh"] for topic in "xy"]
    reviews = [(item, " ".join(random.choice(topics[item % 2], 30))) for item in [0, 1, 2, 3] * 20]
    reviews += [(5, "hapax"), (6, "!!")]
    vectors = review_vectors(reviews, items=8, width=16, epochs=10, seed=0)
    assert np.array_equal(vectors, review_vectors(reviews, items=8, width=16, epochs=10, seed=0))
    assert cosines(vectors)[0, 2] > cosines(vectors)[0, 1] + 0.2
    assert not vectors[4:].any()
    assert not review_vectors([(0, "hapax")], items=1, width=4, epochs=1, seed=0).any()


def test_multi_hot_keeps_the_commonest_categories():
    vectors, vocabulary = multi_hot([["b", "c"], [], ["c", "a", "c"], ["d"]], most=3)
    assert vocabulary == ["c", "a", "b"]
    assert vectors.tolist() == [[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 0, 0]]


def test_reduction_keeps_the_cosines_of_rotated_vectors_and_leaves_gaps():
    random = np.random.default_rng(0)
    narrow = random.normal(size=(50, 8)).astype(np.float32)
    narrow[3] = 0
    rotation = np.linalg.qr(random.normal(size=(300, 8)))[0].astype(np.float32)
    result = reduced(narrow @ rotation.T, 8)
    np.testing.assert_allclose(cosines(result), cosines(reduced(narrow, 8)), atol=1e-4)
    assert result.shape == (50, 8)
    assert not result[3].any()
    assert not reduced(np.ones((7, 3), np.float32), 8).any()
