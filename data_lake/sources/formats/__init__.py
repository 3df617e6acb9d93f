"""Files as people save them: CSV, JSON Lines, Excel, Parquet and archives."""
