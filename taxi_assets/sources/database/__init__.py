"""The database source: a table or query in anything that SQLAlchemy reaches."""
