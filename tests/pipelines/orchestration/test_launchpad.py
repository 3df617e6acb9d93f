"""What someone who launches runs from the UI is told."""

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from tests.feeds import day, drop
from tests.shops import add_shop, interactions
from winnowrec.pipelines.orchestration.assembly import build_defs


def launched(folder, job, instance=None, only=None, **config):
    return (
        build_defs(folder)
        .resolve_job_def(job)
        .execute_in_process(
            {"resources": {"pipeline": {"config": config}}},
            instance,
            partition_key="shop",
            asset_selection=only and [dg.AssetKey(only)],
        )
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"settings": {"neighbors": 5}}, "Unknown setting 'neighbors'. Did you mean 'neighbours'"),
        ({"settings": {"winnow.width": -1}}, "Bad setting for winnow: width"),
        ({"settings": {"ratios": [0.1]}}, "ratios belongs under `experiments`"),
        ({"experiments": {"ratio": [0.1]}}, "Unknown setting of experiments 'ratio'. Did you"),
        ({"baselines": ["lightgnc"]}, "Unknown model 'lightgnc'"),
    ],
)
def test_a_mistake_is_refused_before_any_run_exists(tmp_path, config, message):
    with dg.DagsterInstance.ephemeral() as instance:
        with pytest.raises(dg.DagsterInvalidInvocationError, match=f"^{message}"):
            launched(add_shop(tmp_path), "chain", instance, **config)
        assert instance.get_runs() == []


@pytest.mark.slow
def test_a_run_sums_itself_up_and_what_is_out_of_date_shows(tmp_path):
    def status(name):
        graph = build_defs(tmp_path).resolve_asset_graph()
        resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
        return resolver.get_status(dg.AssetKey(name), "shop").name

    with dg.DagsterInstance.ephemeral() as instance:
        result = launched(add_shop(tmp_path), "chain", instance, baselines=[])
        tags = instance.get_run_by_id(result.run_id).tags
        idle = {"raw_data", "interactions", "items", "given_features", "item_graphs", "baselines"}
        assert set(tags["cached"].split(", ")) == idle
        assert {"winnow", "text_features"} < set(tags["computed"].split(", "))
        [baselines] = result.asset_materializations_for_node("baselines")
        assert baselines.metadata.keys() == {"note", "computed"}
        launched(tmp_path, "chain", instance, "interactions")
        assert status("winnow") == "FRESH"
        interactions().drop("text")[1:].write_csv(tmp_path / "rows.csv")
        launched(tmp_path, "chain", instance, "interactions")
        assert status("winnow") == "STALE"


def test_the_champions_page_has_whole_reasons_and_the_newest_first(feed):
    drop(feed, "day-2.csv", day(2))
    [made] = launched(feed, "retrain").asset_materializations_for_node("champion")
    first = made.metadata["decisions"].value.splitlines()[2]
    assert ("promoted" in first, "users" in first) == (True, True)
    assert "validation recall@20" in made.metadata


def test_every_job_is_described(tmp_path):
    jobs = build_defs(add_shop(tmp_path)).resolve_all_job_defs()
    assert [job.name for job in jobs if not job.description] == ["__ASSET_JOB"]


def test_the_report_needs_no_experiment_but_has_those_of_its_run(tmp_path):
    """The UI warns of any input that can be materialized and has not been."""
    defs = build_defs(add_shop(tmp_path))
    graph = defs.resolve_asset_graph()
    assert not any(p.is_materializable for p in graph.get_parents(graph.get(dg.AssetKey("report"))))
    config = {"experiments": {"models": ["popularity"], "ratios": [0.1]}}
    result = defs.resolve_implicit_global_asset_job_def().execute_in_process(
        {"resources": {"pipeline": {"config": config}}},
        asset_selection=[dg.AssetKey("report"), dg.AssetKey("robustness")],
    )
    last = result.get_asset_check_evaluations()[-1]
    assert (last.asset_key.path, last.passed) == (["report"], True)
    assert "shop: plot of robustness" in last.metadata
