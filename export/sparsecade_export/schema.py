"""The model file's JSON Schema. Publish it with: python -m sparsecade_export.schema > docs/model.schema.json"""

import json
from typing import Any

import msgspec

from sparsecade.model.schema import VERSION, Model


def model_schema() -> dict[str, Any]:
    """The types and bounds that the reader checks. docs/format.md adds the rules that a schema cannot state."""
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"sparsecade model, version {VERSION}",
        **msgspec.json.schema(Model),
    }
    return json.loads(json.dumps(schema))  # a default that is a tuple becomes a list


if __name__ == "__main__":
    print(json.dumps(model_schema(), indent=1))
