"""The two things for which moto has no public interface. `moto_host` tries both before use."""

import copy
from typing import Any

from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.kms.models import kms_backends

from plugstate_cli.local.database import StoredKey


def replace_key(account: str, region: str, key_id: str, stored: StoredKey) -> str:
    """Give one of moto's keys a stored key's id and material, and return its new ARN."""
    keys = kms_backends[account][region].keys
    key = keys[stored.id] = keys.pop(key_id)
    key.id, key.arn = stored.id, key.arn.replace(key_id, stored.id)
    key.key_material = stored.material
    return str(key.arn)


def read_keys(account: str, region: str) -> list[StoredKey]:
    """Each is named by its id."""
    return [
        StoredKey(
            key.id,
            key.id,
            key.key_usage or "ENCRYPT_DECRYPT",
            key.key_spec,
            key.key_material,
            key.enabled,
        )
        for key in kms_backends[account][region].keys.values()
    ]


def undo_transactions_in_place(account: str, region: str, table_name: str) -> None:
    """Make a failed transaction put back the items that it changed.

    moto copies the whole table once for each item of a transaction, never frees the copies, and
    puts a copy in the table's place on failure. Open iterators of the stream then miss all writes.
    """
    backend: Any = dynamodb_backends[account][region]
    table = backend.get_table(table_name)
    transact = backend.transact_write_items
    table.__deepcopy__ = lambda memo: table

    def transact_with_undo(transact_items: list[dict[str, Any]]) -> None:
        operations = [operation for each in transact_items for operation in each.values()]
        keys = [item_key(each.get("Key") or each["Item"]) for each in operations]
        before = [copy.deepcopy(table.items[pk].get(sk)) for pk, sk in keys]
        stream_length = len(table.stream_shard.items)
        try:
            transact(transact_items)
        except Exception:
            for (pk, sk), item in zip(keys, before, strict=True):
                table.items[pk].pop(sk, None)
                if item is not None:
                    table.items[pk][sk] = item
            del table.stream_shard.items[stream_length:]
            raise

    backend.transact_write_items = transact_with_undo


def item_key(attributes: dict[str, Any]) -> tuple[DynamoType, DynamoType]:
    return DynamoType(attributes["pk"]), DynamoType(attributes["sk"])
