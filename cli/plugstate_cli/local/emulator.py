"""moto's DynamoDB and KMS, made from the template and filled from the database.

It calls moto's server in this process, through the APIs of AWS. What those cannot do is in
`moto_internals`.
"""

import itertools
import json
import os
import threading
from collections.abc import Iterator
from functools import cache
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import botocore.session
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from moto.server import create_backend_app  # type: ignore[attr-defined]
from urllib3 import HTTPResponse
from werkzeug.test import Client
from werkzeug.wrappers import Request

from plugstate.errors import PlugstateError
from plugstate_cli.local import moto_internals, template
from plugstate_cli.local.database import Database
from plugstate_service.aws import CLIENT_CONFIG

REGION = "us-east-1"
STACK_NAME = "plugstate-local"

_TARGETS = {
    "dynamodb": "DynamoDB_20120810",
    "dynamodbstreams": "DynamoDBStreams_20120810",
    "kms": "TrentService",
}
_TABLE_SHAPE = ("KeySchema", "AttributeDefinitions", "GlobalSecondaryIndexes", "BillingMode")
_BATCH_ITEMS = 25
# Not Authorization or User-Agent, from which moto would take the client's region.
_HEADERS_FOR_MOTO = {"accept", "content-type", "smithy-protocol", "x-amz-target"}

# moto's backends are global, so each emulator of a process takes an account of its own.
_accounts = itertools.count(123456789012)


class Emulator:
    def __init__(self, database: Database) -> None:
        self.account = os.environ.get("MOTO_ACCOUNT_ID") or str(next(_accounts))
        self.lock = threading.RLock()
        """moto has no lock of its own, and a transaction must be atomic across threads."""
        self.outputs = {"AWS::StackName": STACK_NAME}
        """What `Ref` and `GetAtt` give for the resources made here."""
        self._database = database
        self._clients: dict[str, Any] = {}
        self._key_names: dict[str, str] = {}
        self._make_keys()
        self._iterator = self._make_table()

    def client(self, service: str) -> Any:
        """A boto3 client whose calls are answered in this process, whatever the shell has set."""
        with self.lock:
            if service not in self._clients:
                client = self._clients[service] = _dummy_client(service)
                client.meta.events.register_last(
                    "before-send", lambda request, **_: self._answer(service, request)
                )
            return self._clients[service]

    def dispatch(self, service: str, request: Request) -> tuple[int, dict[str, str], bytes]:
        """Whichever account and region a client signs for, it reaches this stack's."""
        return self._send(service, request.path, dict(request.headers), request.get_data())

    def save_stream(self) -> None:
        """Put every change since the last call into the database, with the sweeper's events."""
        with self.lock:
            records: list[dict[str, Any]] = []
            iterator = self._iterator
            read = "dynamodbstreams", "GetRecords"
            while (page := self._call(*read, ShardIterator=iterator, Limit=1000))["Records"]:
                records += map(self._with_current_item, page["Records"])
                iterator = page["NextShardIterator"]
            if records:
                self._database.apply(records, filter(template.stream_consumer().wants, records))
                self._iterator = iterator

    def save_keys(self) -> None:
        with self.lock:
            self._database.save_keys(
                key._replace(name=self._key_names.get(key.id, key.id))
                for key in moto_internals.read_keys(self.account, REGION)
            )

    def _with_current_item(self, record: dict[str, Any]) -> dict[str, Any]:
        """Some versions of moto encode a record's binary values twice, so the item is read."""
        change = {name: each for name, each in record["dynamodb"].items() if "Image" not in name}
        found = self._call("dynamodb", "GetItem", TableName=STACK_NAME, Key=change["Keys"])
        image = {"NewImage": found["Item"]} if found.get("Item") else {}
        return record | {"dynamodb": change | image}

    def _send(
        self, service: str, path: str, headers: dict[str, Any], body: bytes
    ) -> tuple[int, dict[str, str], bytes]:
        sent = {name: value for name, value in headers.items() if name.lower() in _HEADERS_FOR_MOTO}
        with self.lock:
            reply = _moto_server(service).post(
                path,
                base_url=f"https://{service}.{REGION}.amazonaws.com",
                headers={"x-moto-account-id": self.account, **sent},
                data=body,
            )
        reply.headers.remove("Access-Control-Allow-Origin")  # moto lets in every web page.
        return reply.status_code, dict(reply.headers), reply.data

    def _call(self, service: str, operation: str, **parameters: object) -> Any:
        """Without boto3, since the database holds items in the JSON that goes over the wire."""
        headers = {
            "Content-Type": "application/x-amz-json-1.0",
            "X-Amz-Target": f"{_TARGETS[service]}.{operation}",
        }
        status, _, body = self._send(service, "/", headers, json.dumps(parameters).encode())
        if status != 200:
            raise PlugstateError(f"moto answered {operation} with status {status}.")
        return json.loads(body or "{}")

    def _answer(self, service: str, request: Any) -> AWSResponse:
        sent = {
            name: value.decode() if isinstance(value, bytes) else value
            for name, value in request.headers.items()
        }
        body = request.body
        if sent.get("X-Amz-Target", "").endswith(".GenerateMac"):  # Older moto takes no ARN here.
            body = body.replace(f"arn:aws:kms:{REGION}:{self.account}:key/".encode(), b"")
        status, headers, body = self._send(service, urlsplit(request.url).path, sent, body)
        raw = HTTPResponse(BytesIO(body), preload_content=False)
        return AWSResponse(request.url, status, headers, raw)  # type: ignore[arg-type]

    def _make_keys(self) -> None:
        for key in self._database.stored_keys():
            made = self._call("kms", "CreateKey", KeyUsage=key.usage, KeySpec=key.spec)
            arn = moto_internals.replace_key(
                self.account, REGION, made["KeyMetadata"]["KeyId"], key
            )
            if not key.enabled:
                self._call("kms", "DisableKey", KeyId=key.id)
            self._key_names[key.id] = key.name
            self.outputs |= {key.name: key.id, f"{key.name}.Arn": arn}

    def _make_table(self) -> str:
        """Return an iterator at the start of its stream, which begins after it is filled."""
        [(name, properties)] = template.resources("AWS::DynamoDB::Table").items()
        shape = {key: properties[key] for key in _TABLE_SHAPE}
        self._call("dynamodb", "CreateTable", TableName=STACK_NAME, **shape)
        self._fill_table()
        stream = {"StreamEnabled": True, **properties["StreamSpecification"]}
        table = self._call(
            "dynamodb", "UpdateTable", TableName=STACK_NAME, StreamSpecification=stream
        )["TableDescription"]
        moto_internals.undo_transactions_in_place(self.account, REGION, STACK_NAME)
        self.outputs |= {name: STACK_NAME, f"{name}.Arn": table["TableArn"]}
        arn = table["LatestStreamArn"]
        described = self._call("dynamodbstreams", "DescribeStream", StreamArn=arn)
        [shard] = described["StreamDescription"]["Shards"]
        start = {"StreamArn": arn, "ShardId": shard["ShardId"], "ShardIteratorType": "TRIM_HORIZON"}
        return str(self._call("dynamodbstreams", "GetShardIterator", **start)["ShardIterator"])

    def _fill_table(self) -> None:
        puts = ({"PutRequest": {"Item": item}} for item in self._stored_items())
        while batch := list(itertools.islice(puts, _BATCH_ITEMS)):
            self._call("dynamodb", "BatchWriteItem", RequestItems={STACK_NAME: batch})

    def _stored_items(self) -> Iterator[dict[str, Any]]:
        for pk in self._database.partitions():
            yield from self._database.items(pk)


@cache
def _moto_server(service: Any) -> Client:
    """werkzeug's client calls the application directly. It opens no connection."""
    return Client(create_backend_app(service), use_cookies=False)


def _dummy_client(service: str) -> Any:
    # The endpoint is never dialled, and these settings leave nothing for the shell to decide.
    own = Config(defaults_mode="legacy", use_fips_endpoint=False, use_dualstack_endpoint=False)  # type: ignore[arg-type]
    return _session().create_client(
        service,
        region_name=REGION,
        endpoint_url="http://127.0.0.1:1",
        aws_access_key_id="local",
        aws_secret_access_key="local",
        config=CLIENT_CONFIG.merge(own),
    )


@cache
def _session() -> Any:
    """A session that reads no profile and no file."""
    variables = {
        "profile": (None, None, None, None),
        "config_file": (None, None, os.devnull, None),
        "credentials_file": (None, None, os.devnull, None),
    }
    return botocore.session.Session(session_vars=variables)
