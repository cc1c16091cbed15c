"""Arrow columns, as the bytes of Arrow's IPC stream."""

import struct
from typing import Any

import numpy as np
import pandas as pd

# Positions of fields in Arrow's FlatBuffers tables: Message, DictionaryBatch and RecordBatch.
_HEADER, _DATA, _COMPRESSION = 2, 1, 3


def split_arrow(array: Any) -> list[Any]:
    import pyarrow as pa

    table, sink = pa.table({"values": array.__arrow_array__()}), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return [np.frombuffer(sink.getvalue(), np.uint8)]


def read_arrow(stream: np.ndarray) -> Any:
    import pyarrow as pa

    raw = stream.tobytes()
    for message in pa.ipc.MessageReader.open_stream(raw):
        if message.metadata_version != pa.MetadataVersion.V5 or _is_compressed(message):
            raise ValueError("an Arrow column is compressed, so it could be of any size")
    values = pa.ipc.open_stream(raw).read_all()[0]
    values.validate(full=True)  # Arrow otherwise follows offsets wherever they point
    if pa.types.is_dictionary(values.type):
        # A fit that heeds a dictionary's order holds it as a categorical. This one did not.
        values = values.cast(pa.dictionary(values.type.index_type, values.type.value_type))
    return pd.arrays.ArrowExtensionArray(values)


def _is_compressed(message: Any) -> bool:
    """pyarrow has no way to ask this, short of decompressing."""
    if message.type == "schema":
        return False
    raw = message.metadata.to_pybytes()
    batch = _subtable(raw, struct.unpack_from("<I", raw)[0], _HEADER)
    if message.type == "dictionary":
        batch = _subtable(raw, batch, _DATA)
    return bool(_subtable(raw, batch, _COMPRESSION))


def _subtable(raw: bytes, table: int, field: int) -> int:
    """Where a field's table starts, or 0 if it is absent."""
    fields, slot = table - struct.unpack_from("<i", raw, table)[0], 4 + 2 * field
    is_listed = slot < struct.unpack_from("<H", raw, fields)[0]
    offset = is_listed and struct.unpack_from("<H", raw, fields + slot)[0]
    return offset and table + offset + struct.unpack_from("<I", raw, table + offset)[0]
