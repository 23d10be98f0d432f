"""moto with the repairs that only the tests need: thousands of quick stacks in one process."""

from unittest import mock

from moto.core.model_instances import reset_model_data
from moto.dynamodb import responses
from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import DynamoType, Item
from moto.dynamodbstreams.models import dynamodbstreams_backends
from moto.kms.models import kms_backends

from plugstate_cli.local.emulator import REGION, STACK_NAME, Emulator
from plugstate_cli.local.moto_internals import item_key
from plugstate_cli.local.stack import Stack

# TransactGetItems reads 100 items on AWS. moto still has the former limit of 25.
responses.TRANSACTION_MAX_ITEMS = 100


class RepairedEmulator(Emulator):
    def __init__(self, database):
        # moto generates an RSA pair for every key, even a symmetric one.
        with mock.patch("moto.kms.models.generate_private_key"):
            super().__init__(database)

    def close(self):
        with self.lock:
            for backends in (dynamodb_backends, dynamodbstreams_backends, kms_backends):
                backends[self.account][REGION].reset()

    def _send(self, *arguments):
        with self.lock:
            reset_model_data()  # moto keeps every item that it ever made, for its own dashboard.
            return super()._send(*arguments)

    def _fill_table(self):
        table = dynamodb_backends[self.account][REGION].get_table(STACK_NAME)
        _load_on_demand(table, self._database)
        _query_one_partition(table)


class RepairedStack(Stack):
    emulator_type = RepairedEmulator

    def close(self):
        super().close()
        self.emulator.close()


def _load_on_demand(table, database):
    """Fill each partition when it is first touched, so a test can put items straight on disk."""

    class Partitions(dict):
        def __missing__(self, pk):
            loaded = [Item(*item_key(each), each) for each in database.items(pk.value)]
            return self.setdefault(pk, {item.range_key: item for item in loaded})

        def values(self):
            names = {*database.partitions(), *(pk.value for pk in self)}
            return [self[DynamoType({"S": name})] for name in names]

    table.items = Partitions()


def _query_one_partition(table):
    """moto sorts the whole table for each Query."""
    query = table.query

    def query_partition(hash_key, *args, **kwargs):
        partition = sorted(table.items[hash_key].values(), key=lambda item: item.range_key)
        table.all_items = lambda: partition
        try:
            return query(hash_key, *args, **kwargs)
        finally:
            del table.all_items

    table.query = query_partition
