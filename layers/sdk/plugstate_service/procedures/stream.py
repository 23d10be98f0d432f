"""Starting the sweep from the table's stream."""

from functools import partial
from typing import Any

from aws_lambda_powertools.utilities.batch import (
    BatchProcessor,
    EventType,
    process_partial_response,
)
from aws_lambda_powertools.utilities.data_classes.dynamo_db_stream_event import DynamoDBRecord

from plugstate_service.procedures import sweep
from plugstate_service.runtime.environment import Environment
from plugstate_service.runtime.function import Function
from plugstate_service.storage.head_item import read_pending_teardown


class StreamSweep(Function):
    """Sweeps each head that the table's stream shows as `deleting`."""

    def handle(self, env: Environment, event: dict[str, Any]) -> dict[str, Any]:
        processor = BatchProcessor(EventType.DynamoDBStreams, raise_on_entire_batch_failure=False)
        return dict(process_partial_response(event, partial(_sweep, env), processor))


def _sweep(env: Environment, record: DynamoDBRecord) -> None:
    pending = read_pending_teardown(record.raw_event["dynamodb"].get("NewImage", {}))
    if pending and not sweep.try_sweep(env, *pending):
        raise RuntimeError("The sweep failed.")
