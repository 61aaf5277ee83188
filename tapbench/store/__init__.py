"""The database: schema, migrations and all the SQL."""
