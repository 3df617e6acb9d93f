"""What a user can get out of a stored lake, in a form that JSON holds."""

import json

from winnowrec.pipelines import api

EXPECTED, MODEL = "expected.json", "model.zip"
_TABLES = "SELECT table_name, list(column_name) FROM information_schema.columns GROUP BY 1"


def contents(folder, columns=None):
    """`columns` lists those of each table; by default, all that there are."""
    columns = columns or dict(api.sql(_TABLES, folder=folder).rows())
    tables = {}
    for table, names in columns.items():
        listed = ", ".join(f'"{name}"' for name in names)
        rows = api.sql(f"SELECT {listed} FROM {table} ORDER BY ALL", folder=folder)
        tables[table] = json.loads(rows.write_json())
    lists = {
        str(model): api.recommend("shop", user="001", model=model, folder=folder)
        .items["score"]
        .to_list()
        for model in (None, "winnow", "jbm_diff", "lightgcn", "popularity")
    }
    if (folder / MODEL).exists():
        lists[MODEL] = api.load(folder / MODEL).recommend("001")["score"].to_list()
    return {"columns": columns, "tables": tables, "lists": lists}
