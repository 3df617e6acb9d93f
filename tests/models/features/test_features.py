"""The real encoders, from the hub."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sentence_transformers.base.modules import Dense

from winnowrec.data_lake.demo.drawing import draw_product
from winnowrec.models.errors import ModelError
from winnowrec.models.features import image, text
from winnowrec.models.features.category import multi_hot
from winnowrec.models.features.decoding import upright
from winnowrec.models.features.hub import encoder_files, encoder_folder
from winnowrec.models.features.reduction import reduction
from winnowrec.models.features.review import review_vectors, words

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


def test_images_alike_are_near_whatever_their_form_and_a_broken_one_is_missing(tmp_path, precision):
    random = np.random.default_rng(0)
    mug = draw_product("mug", "red", random)
    clear = np.array(mug.convert("RGBA"))
    clear[(clear == 255).all(axis=2)] = 0
    images = {
        "mug.png": mug,
        "clear.png": Image.fromarray(clear),
        "mug.gif": mug,
        "other.png": draw_product("mug", "red", random),
        "grey.jpg": draw_product("chair", "blue", random).convert("L"),
    }
    for name, drawn in images.items():
        drawn.save(tmp_path / name)
    (tmp_path / "cut.png").write_bytes((tmp_path / "mug.png").read_bytes()[:100])
    encode = image.Encoder(encoder_folder(RESNET, Path()), CPU, precision)
    vectors = encode([tmp_path / name for name in [*images, "cut.png"]])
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


@pytest.fixture
def minilm(tmp_path):
    """A folder of one's own, with links to MiniLM's files."""
    source = encoder_folder(MINILM, Path())
    return shutil.copytree(
        source, tmp_path / "mine", copy_function=lambda a, b: Path(b).symlink_to(a)
    )


def rewrite(path, change):
    content = json.loads(path.read_bytes())
    path.unlink()
    path.write_text(json.dumps(change(content)))


def test_a_subfolders_weights_are_in_the_key_and_are_never_a_pickle(minilm, tmp_path):
    dense = {"name": "3", "path": "3_Dense", "type": "sentence_transformers.models.Dense"}
    rewrite(minilm / "modules.json", lambda modules: [*modules, dense])
    (tmp_path / "dense").mkdir()
    (minilm / "3_Dense").symlink_to(tmp_path / "dense")
    Dense(384, 8).save(str(tmp_path / "dense"), safe_serialization=False)
    with pytest.raises(ModelError, match="all its weights in"):
        text.Encoder(minilm, CPU, torch.float32)
    Dense(384, 8).save(str(tmp_path / "dense"))
    assert text.Encoder(minilm, CPU, torch.float32)(["a mug"]).shape == (1, 8)
    assert minilm / "3_Dense" / "model.safetensors" in encoder_files(minilm)


@pytest.mark.parametrize(
    ("prompts", "default", "before_item", "before_query"),
    [
        ({"query": "query: ", "passage": "passage: "}, None, "passage: ", "query: "),
        ({"query": "find: ", "document": "item: "}, "query", "item: ", "find: "),
        ({"query": "find: "}, None, "", "find: "),
        ({"all": "text: "}, "all", "text: ", "text: "),
    ],
)
def test_saved_prompts_go_before_items_and_queries(
    prompts, default, before_item, before_query, minilm
):
    plain = text.Encoder(minilm, CPU, torch.float32)
    saved = {"prompts": prompts, "default_prompt_name": default}
    rewrite(minilm / "config_sentence_transformers.json", lambda config: config | saved)
    encode = text.Encoder(minilm, CPU, torch.float32)
    np.testing.assert_allclose(encode(["a mug"]), plain([f"{before_item}a mug"]), atol=1e-6)
    np.testing.assert_allclose(encode.query("cup"), plain([f"{before_query}cup"]), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "kind", "white"),
    [
        ("16.png", "<u2", 65535),
        ("16.tiff", ">u2", 65535),
        ("32.tiff", "i4", 65535),
        ("8 in 32.tiff", "i4", 255),
        ("float.tiff", "f4", 1),
    ],
)
def test_deep_greys_keep_their_shades(name, kind, white, tmp_path):
    shades = np.array([[0, 51, 102, 204]])
    Image.fromarray((shades * white / 255).astype(kind)).save(tmp_path / name)
    assert np.array_equal(upright(tmp_path / name, 4).convert("L"), shades)


def test_a_deep_grey_that_is_transparent_shows_white(tmp_path):
    Image.fromarray(np.array([[0, 25700]], np.uint16)).save(tmp_path / "a.png", transparency=0)
    assert np.array_equal(upright(tmp_path / "a.png", 2).convert("L"), [[255, 100]])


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


@pytest.mark.parametrize(("vocabulary", "items"), [(2, 300), (40, 300), (600, 1), (600, 300)])
def test_doc2vec_is_stable_when_few_words_or_items_have_all_the_text(vocabulary, items):
    random = np.random.default_rng(0)
    known = [f"w{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(vocabulary)]
    reviews = [(n % items, " ".join(random.choice(known, 20))) for n in range(600)]
    lengths = np.linalg.norm(review_vectors(reviews, items, width=200, epochs=5, seed=0), axis=1)
    assert 0 < lengths.min() <= lengths.max() < 10


@pytest.mark.parametrize(
    ("review", "expected"),
    [
        ("A GOOD café, 10/10 ❤️!", "good café"),
        ("质量很好，赞。iPhone手机", "质量 量很 很好 赞 iphone 手机"),
        ("コーヒーが好き", "コー ーヒ ヒー ーが が好 好き"),
        ("ดีมาก", "ดี ีม มา าก"),
        ("बहुत अच्छा", "बहुत अच्छा"),
        ("정말 좋아요", "정말 좋아요"),
    ],
)
def test_every_script_gives_words(review, expected):
    assert words(review) == expected.split()


def test_doc2vec_finds_topics_in_text_without_spaces():
    random = np.random.default_rng(0)
    topics = [
        [chr(first + n) + chr(first + n + 64) for n in range(64)] for first in (0x4E00, 0x5E00)
    ]
    reviews = [(item, "".join(random.choice(topics[item % 2], 30))) for item in [0, 1, 2, 3] * 20]
    similar = cosines(review_vectors(reviews, items=4, width=16, epochs=10, seed=0))
    assert similar[0, 2] > similar[0, 1] + 0.2


def test_multi_hot_keeps_the_commonest_categories():
    vectors, vocabulary = multi_hot([["b", "c"], [], ["c", "a", "c"], ["d"]], most=3)
    assert vocabulary == ["c", "a", "b"]
    assert vectors.tolist() == [[1, 0, 1], [0, 0, 0], [1, 1, 0], [0, 0, 0]]


def test_reduction_keeps_the_cosines_of_rotated_vectors():
    def reduced(vectors):
        return reduction(vectors, 8)(vectors)

    random = np.random.default_rng(0)
    narrow = random.normal(size=(50, 8)).astype(np.float32)
    rotation = np.linalg.qr(random.normal(size=(300, 8)))[0].astype(np.float32)
    result = reduced(narrow @ rotation.T)
    np.testing.assert_allclose(cosines(result), cosines(reduced(narrow)), atol=1e-4)
    assert result.shape == (50, 8)
    assert not reduced(np.ones((7, 3), np.float32)).any()
