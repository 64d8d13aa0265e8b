"""Alembic runs this within the transaction of `database.py`, so a migration is whole or undone."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
