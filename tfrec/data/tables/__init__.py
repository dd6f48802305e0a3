"""From the user's files to checked tables with fixed column names and types."""

from tfrec.data.tables.locate import input_files
from tfrec.data.tables.read import Tables, read_tables

__all__ = ["Tables", "input_files", "read_tables"]
