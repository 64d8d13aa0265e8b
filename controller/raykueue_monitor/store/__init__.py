"""The history's tables, their migrations, and all the SQL."""
