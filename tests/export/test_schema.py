"""The published JSON Schema."""

import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from sparsecade.model.loading import SHIPPED
from sparsecade_export.schema import model_schema

PROJECT = Path(__file__).parents[2]
PUBLISHED = json.loads((PROJECT / "docs/model.schema.json").read_bytes())
STORED = PROJECT / "tests/fixtures/v1/model.json"


def test_it_is_current():
    assert model_schema() == PUBLISHED, "run: python -m sparsecade_export.schema > docs/model.schema.json"
    Draft202012Validator.check_schema(PUBLISHED)


@pytest.mark.parametrize("path", [STORED, PROJECT / "tests/fixtures/v2/model.json", SHIPPED / "face.json"])
def test_models_fit_it(path):
    assert Draft202012Validator(PUBLISHED).is_valid(json.loads(path.read_bytes()))


@pytest.mark.parametrize("change", [{"version": 3}, {"window": [24]}, {"views": []}, {"colour": True}])
def test_unsound_models_do_not(change):
    assert not Draft202012Validator(PUBLISHED).is_valid(json.loads(STORED.read_bytes()) | change)


def test_the_page_on_the_format_names_every_field():
    page = (PROJECT / "docs/format.md").read_text("utf-8")
    fields = {field for part in PUBLISHED["$defs"].values() for field in part["properties"]}
    assert {field for field in fields if f"`{field}`" not in page} == set()
