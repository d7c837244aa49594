"""Tables as people save them: one reader and one writer. Nothing here imports torch."""

from mmtrain.data.tables.reader import read_table
from mmtrain.data.tables.table import Table
from mmtrain.data.tables.writer import write_table

__all__ = ["Table", "read_table", "write_table"]
