import re
from pathlib import Path

import pytest

from winnowrec.assets.cache import settings
from winnowrec.data_lake.errors import InputError
from winnowrec.models.recommenders.registry import BUILT_IN, model_type
from winnowrec.models.recommenders.winnow import WinnowConfig
from winnowrec.models.search.search_settings import SearchSettings


def test_a_run_beats_the_dataset_and_a_scoped_name_beats_a_bare_one():
    own = {"winnow.width": 8, "width": 4, "winnow.epochs": 5, "jbm_diff.patience": 99}
    config = settings.resolve("winnow", WinnowConfig, own, {"epochs": "7"})
    assert (config.width, config.epochs, config.patience) == (8, 7, WinnowConfig().patience)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"neighbors": 5}, "Did you mean 'neighbours'"),
        ({"winnow.omega": 1}, "Unknown setting 'winnow.omega'"),
        ({"epochs": "many"}, "epochs = 'many'"),
        ({"shares": "80,10,20"}, "add up to 100"),
        ({"learning_rate": "nan"}, "finite"),
    ],
)
def test_a_bad_setting_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        settings.check(["winnow"], given)


def test_the_manual_lists_exactly_the_settings_that_there_are():
    page = (Path(__file__).parents[3] / "docs" / "settings.md").read_text()
    first_cells = "".join(re.findall(r"^\| (`.+?) \|", page, re.MULTILINE))
    kinds = [*settings.STAGE_SETTINGS.values(), *(model_type(m).config_type for m in BUILT_IN)]
    kinds += [SearchSettings, settings.DeviceSettings]
    assert set(re.findall(r"\w+", first_cells)) == {f for kind in kinds for f in kind.model_fields}
