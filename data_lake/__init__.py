"""The data: readers, preparation, the store of stage results and the SQL catalog."""
