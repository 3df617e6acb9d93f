from tests.data_lake.sources.dump_files import source
from winnowrec.data_lake.demo.shop import write_shop
from winnowrec.data_lake.storage.files import file_digest


def test_the_demo_shop_repeats_and_takes_a_size(tmp_path):
    for name in ("first", "again"):
        write_shop(tmp_path / name, users=50)
    first, again = (
        [file_digest(f) for f in sorted((tmp_path / n).rglob("*.*"))] for n in ("first", "again")
    )
    assert first == again
    found = source(tmp_path / "first")
    raw = found.read()
    assert raw.interactions["user_id"].n_unique() == 50
    assert len(list(found.images.iterdir())) == 20
