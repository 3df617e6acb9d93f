import pytest

from tests.servers import SECRET
from winnowrec.data_lake.records.datasets import Dataset, DatasetsFile


@pytest.mark.parametrize(
    ("block", "words"),
    [
        (f"interactions = 'postgresql://me:{SECRET}@db/shop'\nquery = 'q'", "password or token"),
        (f"interactions = 'postgresql://me:a/{SECRET}#@db'\nquery = 'q'", "password or token"),
        (f"interactions = 'postgres://db?password={SECRET}'\nquery = 'q'", "password or token"),
        (f"interactions = 'mysql://me:{SECRET}@db/shop'", "password or token"),
        (f"interactions = 's3://me:{SECRET}@bucket/a.csv'", "password or token"),
        (f"interactions = 'https://{SECRET}@host/a.csv'", "password or token"),
        (f"interactions = 'https://host/a?X-Amz-Signature={SECRET}'", "password or token"),
        (f"interactions = 'a.csv'\nitems = 'https://host/a?v=1&sig={SECRET}'", "password or token"),
        (f"interactions = 'host=db password={SECRET}'\nquery = 'q'", "go together"),
        (f"path = 'https://me:{SECRET}@host/a.csv'", "only interactions, orders and"),
        ("interactions = 'postgresql://db/shop'", "go together"),
        ("interactions = 's3://bucket/a.csv'\nitems_query = 'q'", "go together"),
        ("path = 'dump'\nquery = 'q'", "go together"),
        ("interactions = 'ftp://host/a.csv'", "must start with"),
    ],
)
def test_a_url_that_cannot_be_stored_is_refused_unquoted(tmp_path_factory, refusal, block, words):
    datasets = DatasetsFile(tmp_path_factory.mktemp("listed"))
    datasets.path.write_text(f"[datasets.shop]\n{block}")
    assert words in refusal(datasets.get, "shop")


@pytest.mark.parametrize(
    "url",
    [
        "https://host:8443/exports/a@b.csv?format=csv",
        "https://${USER}:${PASSWORD}@host/a.csv?api_key=${KEY}",
        "s3://bucket/orders-*.csv",
    ],
)
def test_a_url_with_no_secret_is_taken(url, tmp_path):
    assert Dataset(interactions=url).adds_rows(tmp_path) == url.startswith("s3")
