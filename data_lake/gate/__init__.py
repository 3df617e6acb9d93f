"""What stands between new files and served lists: plain functions of tables."""
