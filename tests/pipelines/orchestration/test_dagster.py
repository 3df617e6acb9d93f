import json
import os
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from tests.shops import add_shop, rows_of
from winnowrec.assets.cache.resource import Pipeline
from winnowrec.pipelines.orchestration.assembly import build_assets, build_defs


def test_every_asset_is_described_versioned_and_partitioned_by_dataset(shop):
    defs = build_defs(shop)
    dg.Definitions.validate_loadable(defs)
    specs = defs.resolve_all_asset_specs()
    groups = {"ingest", "features", "graphs", "training", "serving", "experiments"}
    assert {spec.group_name for spec in specs} == groups
    for spec in specs:
        assert spec.key.path[0] in ("report", "catalog") or "A row is" in spec.description
        assert spec.key.path[0] in ("report", "catalog") or spec.code_version
        partitions = spec.partitions_def and list(spec.partitions_def.get_partition_keys())
        assert partitions == (None if spec.group_name == "experiments" else ["shop"])


@pytest.mark.slow
def test_dagsters_own_command_builds_one_asset_on_an_empty_lake_with_launchpad_config(tmp_path):
    add_shop(tmp_path)
    launchpad = {"baselines": ["lightgcn"], "seeds": [3], "settings": {"lightgcn": {"layers": 1}}}
    config = json.dumps({"resources": {"pipeline": {"config": launchpad}}})
    command = [
        Path(sys.executable).with_name("dagster"),
        "asset",
        "materialize",
        "--select",
        "baselines",
    ]
    variable = {"DAGSTER_CLI_ASSET_MATERIALIZE_MODULE_NAME": "winnowrec.pipelines.definitions"}
    command += ["--partition", "shop", "--config-json", config]
    subprocess.run(command, cwd=tmp_path, env=os.environ | variable, check=True)
    assert rows_of(tmp_path, "SELECT model, seed, config ->> 'layers' FROM runs") == [
        ("lightgcn", 3, "1")
    ]


def test_a_run_reports_versions_checks_and_a_learning_curve(shop):
    job = build_defs(shop).resolve_job_def("chain")
    result = job.execute_in_process(partition_key="shop")
    assert [check.passed for check in result.get_asset_check_evaluations()] == [True] * 9
    [winnow] = result.asset_materializations_for_node("winnow")
    curve = winnow.metadata["winnow, seed 0: learning curve"].value
    assert ("█" in curve, "validation recall@20" in curve) == (True, True)
    assert winnow.tags["dagster/data_version_is_user_provided"] == "true"


def test_a_one_off_is_labelled_and_never_plotted_as_the_assets_own(shop):
    config = {"folder": str(shop), "settings": {"lightgcn.layers": 1}}
    config["experiments"] = {"models": ["lightgcn"], "ratios": [0]}
    assets = build_assets(shop)

    def metadata(name, **options):
        resources = {"pipeline": Pipeline(**config)}
        result = dg.materialize(assets, selection=[name], resources=resources, **options)
        [made] = result.asset_materializations_for_node(name)
        assert made.metadata["one-off settings"].value == config["settings"]
        return {key: item.value for key, item in made.metadata.items()}

    found = metadata("baselines", partition_key="shop")
    plotted = {key.partition(",")[0] for key, value in found.items() if isinstance(value, float)}
    assert plotted == {"popularity"}
    assert ["lightgcn" in found[key] for key in ("test_metrics", "one-off test_metrics")] == [
        False, True
    ]  # fmt: skip
    assert {key for key in metadata("robustness") if key.startswith("shop")} == {
        "shop, one-off: robustness", "shop, one-off: plot of robustness"
    }  # fmt: skip
