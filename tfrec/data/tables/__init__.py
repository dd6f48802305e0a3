"""From the user's files to checked tables with fixed column names and types."""

from tfrec.data.tables.frames import Frames
from tfrec.data.tables.locate import input_files
from tfrec.data.tables.read import Tables, read_catalogue, read_tables

__all__ = ["Frames", "Tables", "input_files", "read_catalogue", "read_tables"]
