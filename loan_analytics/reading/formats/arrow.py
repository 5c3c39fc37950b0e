"""Arrow's own files: Feather, and the IPC file and stream formats."""

import pyarrow as pa

from loan_analytics.core.errors import InputError
from loan_analytics.reading.batches import stored
from loan_analytics.reading.plan import Request
from loan_analytics.reading.sources import Source
from loan_analytics.reading.typed import TypedFile

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def open_arrow(source: Source, request: Request) -> list[TypedFile]:
    try:
        with source.open() as file:
            if source.read(source.size - len(_END_OF_STREAM), source.size) == _END_OF_STREAM:
                reader = batches = pa.ipc.open_stream(file)
            else:
                reader = pa.ipc.open_file(file)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            no_rows = pa.RecordBatch.from_pylist([], reader.schema)
            files = stored(source, batches, request.blocksize)
            return files or stored(source, [no_rows], request.blocksize)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{source.name} is not a whole Arrow file, or is of Feather's first version ({error}). "
            "Save it again."
        ) from error
