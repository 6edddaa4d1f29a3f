"""Tables as people save them: CSV, Parquet and workbooks."""
