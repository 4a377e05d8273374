"""Parquet and Feather. A few bytes of either can stand for any number of rows, so their size is found first."""

from typing import IO, Any

from encogpy.tables.read import limits

# Arrow's table, and the DataFrame that is made of it.
_COPIES = 2


def _cell_bytes(kind: Any) -> int:
    """The bytes of a cell of an Arrow type. A text counts as the pointer to it, and a list as its first value."""
    from pyarrow import types

    if types.is_fixed_size_list(kind):
        return int(kind.list_size) * _cell_bytes(kind.value_type)
    is_fixed = (types.is_primitive(kind) and not types.is_null(kind)) or types.is_fixed_size_binary(kind)
    return max(int(kind.bit_width) // 8, 1) if is_fixed else 8


def _require_room(rows: int, schema: Any) -> None:
    """Refuse so many rows of an Arrow schema if they are beyond the limits."""
    limits.require_size(rows, len(schema))
    limits.require_memory(_COPIES * rows * sum(map(_cell_bytes, schema.types)))


def read_parquet(file: IO[bytes]) -> Any:
    """Read a Parquet file as a DataFrame, or raise Unreadable if that would be beyond the limits."""
    import pandas
    from pyarrow import parquet

    metadata = parquet.read_metadata(file)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    _require_room(max(metadata.num_rows, sum(group.num_rows for group in groups)), metadata.schema.to_arrow_schema())
    chunks = [[group.column(index) for index in range(group.num_columns)] for group in groups]
    # A list holds many values in one row.
    sizes = (max(chunk.total_uncompressed_size, chunk.num_values) for group in chunks for chunk in group)
    limits.require_memory(sum(sizes))
    _require_room_for_texts(file, metadata, chunks)
    file.seek(0)
    return pandas.read_parquet(file)


def _require_room_for_texts(file: IO[bytes], metadata: Any, chunks: list[list[Any]]) -> None:
    """A text is stored once in a group's dictionary, and read once for each row that has it."""
    from pyarrow import compute, parquet, types

    fields = metadata.schema.to_arrow_schema()
    plain = {field.name for field in fields if not types.is_dictionary(field.type) and not types.is_nested(field.type)}
    names = [
        [chunk.path_in_schema for chunk in group if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page]
        for group in chunks
    ]
    coded = parquet.ParquetFile(file, metadata=metadata, read_dictionary=list(plain.intersection(set().union(*names))))

    def texts(group: int, batch_size: int) -> Any:
        wanted = [name for name in names[group] if name in plain]
        for batch in coded.iter_batches(batch_size, [group], wanted) if wanted else ():
            yield [column for column in batch.columns if types.is_dictionary(column.type)]

    def longest_row(group: int) -> int:
        lengths = (compute.binary_length(column.dictionary) for column in next(texts(group, 1), ()))
        return sum(compute.max(length).as_py() or 0 for length in lengths)

    groups = range(len(chunks))
    upper_bound = sum(longest_row(group) * metadata.row_group(group).num_rows for group in groups)
    if _COPIES * upper_bound > limits.usable_memory():
        total = 0
        for column in (column for group in groups for columns in texts(group, 1 << 16) for column in columns):
            total += compute.sum(compute.binary_length(column.dictionary).take(column.indices)).as_py() or 0
            limits.require_memory(_COPIES * total)


def read_feather(file: IO[bytes]) -> Any:
    """Read a Feather file as a DataFrame, or raise Unreadable if that would be beyond the limits."""
    import pandas
    import pyarrow
    from pyarrow import dataset

    is_first_version = file.read(4) == b"FEA1"
    file.seek(0)
    if is_first_version:  # It has no compression.
        return pandas.read_feather(file)
    reader = pyarrow.ipc.open_file(file)
    _require_room(dataset.IpcFileFormat().make_fragment(file).count_rows(), reader.schema)
    batches, total = [], 0
    for index in range(reader.num_record_batches):
        batches.append(reader.get_batch(index))
        total += batches[-1].get_total_buffer_size()
        limits.require_memory(_COPIES * total)
    return pyarrow.Table.from_batches(batches, reader.schema).to_pandas()
