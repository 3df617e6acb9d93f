import builtins
import inspect
import re

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.shops import ITEMS, add_shop, interactions, rows_of
from winnowrec.data_lake.records.datasets import DatasetsFile
from winnowrec.pipelines import api, comparing, in_memory, searching


def public(holder, module):
    """The functions, classes, methods and properties that the module itself defines."""
    for name, member in vars(holder).items():
        member = getattr(member, "fget", member)
        if not name.startswith("_") and getattr(member, "__module__", "") == module.__name__:
            yield member
            yield from public(member, module)


def documented(member, heading):
    section = re.search(rf"^{heading}:\n((?: .*\n?)+)", inspect.getdoc(member), re.MULTILINE)
    return re.findall(r"^ {4}(\w+): \S", section[1], re.MULTILINE) if section else []


MODULES = api, comparing, in_memory, searching


@pytest.mark.parametrize("member", [one for module in MODULES for one in public(module, module)])
def test_all_that_is_public_documents_its_arguments_and_errors(member):
    arguments = [name for name in inspect.signature(member).parameters if name != "self"]
    assert member.__doc__
    assert documented(member, "Attributes" if inspect.isclass(member) else "Args") == arguments
    if arguments and inspect.isfunction(member):
        errors = [(vars(builtins) | vars(api))[name] for name in documented(member, "Raises")]
        assert errors
        assert all(issubclass(error, Exception) for error in errors)


@pytest.mark.parametrize("model", [None, "jbm_diff", "popularity"])
def test_a_list_holds_all_but_what_the_user_has_touched(shop, model):
    listed = api.recommend("shop", user="007", k=1000, model=model, folder=shop)
    touched = set(interactions().filter(user_id="007")["item_id"])
    assert set(listed.items["item_id"]) == {f"i{n:02}" for n in range(ITEMS + 1)} - touched
    assert listed.items["score"].is_sorted(descending=True)
    assert listed.model == (model or "blend")


def test_a_served_list_needs_no_model_and_is_the_start_of_the_champions_longer_one(shop):
    longer = api.recommend("shop", user="007", k=25, folder=shop)
    for weights in shop.glob("**/stages/champion/*/*.safetensors"):
        weights.unlink()
    served = api.recommend("shop", user="007", k=5, folder=shop)
    assert_frame_equal(
        *(one.items.drop("reason").head(5) for one in (served, longer)), abs_tol=1e-5
    )
    assert (served.run_id, served.is_champion) == (longer.run_id, True)


def test_a_users_list_has_the_scores_of_the_stored_run(shop):
    listed = api.recommend("shop", user="007", k=1000, model="jbm_diff", folder=shop)
    query = (
        f"SELECT item_id, score FROM rankings WHERE run_id = '{listed.run_id}' AND user_id = '007'"
    )
    both = api.sql(query, folder=shop).join(listed.items, on="item_id")
    assert len(both) >= 18
    assert both["score"].to_list() == pytest.approx(both["score_right"].to_list(), abs=1e-5)


def test_a_list_leaves_out_what_was_touched_after_the_training(shop):
    best = api.recommend("shop", user="007", folder=shop).items["item_id"][0]
    later = interactions().filter(user_id="007").head(1).with_columns(item_id=pl.lit(best))
    pl.concat([interactions(), later]).write_csv(shop / "rows.csv")
    api.run("shop", select=["interactions"], folder=shop)
    assert best not in api.recommend("shop", user="007", folder=shop).items["item_id"]


def test_a_basket_gets_items_of_its_kind_with_no_training(shop):
    listed = api.recommend("shop", items=["i05", "i09"], k=5, folder=shop).items
    assert [title.split()[0] for title in listed["title"]] == ["lamp"] * 5
    assert not {"i05", "i09"} & set(listed["item_id"])
    assert rows_of(shop, "SELECT count(*) FROM runs") == [(7,)]


def test_a_trial_does_not_take_over_the_lists(shop):
    before = api.recommend("shop", user="007", folder=shop).run_id
    api.run("shop", models=["winnow"], settings={"epochs": 1}, folder=shop)
    assert api.recommend("shop", user="007", folder=shop).run_id == before


def test_adding_again_keeps_comments_and_other_settings(tmp_path):
    api.init(tmp_path)
    add_shop(tmp_path, settings={"core": 2, "epochs": 3})
    added = api.add("shop", interactions=tmp_path / "rows.csv", split="random", folder=tmp_path)
    assert added.replaced
    assert DatasetsFile(tmp_path).get("shop").settings == {"epochs": 3, "split": "random"}
    assert "# A generated shop" in (tmp_path / "datasets.toml").read_text()
    assert api.init(tmp_path) == []
    assert DatasetsFile(tmp_path).names() == ["demo", "shop"]


@pytest.mark.slow
def test_a_generated_shop_of_another_size_passes_the_gates(tmp_path):
    for users in (100, 30):
        (tmp_path / "datasets.toml").write_text(
            f"[datasets.demo]\ngenerated_users = {users}\nsettings.candidates = ['popularity']"
        )
        api.run("demo", select=["recommendations"], folder=tmp_path)
        assert rows_of(tmp_path, "SELECT count(DISTINCT user_id) FROM recommendations") == [
            (users,)
        ]


@pytest.mark.slow
def test_the_demo_labels_itself_and_content_beats_popularity(tmp_path):
    (tmp_path / "datasets.toml").write_text(
        "[datasets.demo]\ngenerated_users = 400\n"
        "settings = {epochs = 8, image_encoder = 'timm/resnet18.a1_in1k', winnow.width = 32, "
        "allow_repeats = true}"
    )
    result = api.demo(folder=tmp_path)
    recall = dict(result.metrics.select("model", "recall_new@10").rows())
    assert min(recall["winnow"], recall["jbm_diff"]) > 1.25 * recall["popularity"]
    assert result.modalities == ["text", "review", "image", "category"]
    assert rows_of(tmp_path, "SELECT bool_and(description LIKE 'A generated %') FROM items") == [
        (True,)
    ]
