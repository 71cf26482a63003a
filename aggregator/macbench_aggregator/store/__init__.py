"""The only code that writes to DuckDB."""
