"""Changing single fields of a JSON file, to see what its reader makes of them."""

import json

REMOVED = object()


def with_changes(text, *changes):
    """Each change is a path of keys and the value to put there, or REMOVED."""
    fields = json.loads(text)
    for (*path, last), value in changes:
        parent = fields
        for key in path:
            parent = parent[key]
        if value is REMOVED:
            del parent[last]
        else:
            parent[last] = value
    return json.dumps(fields).encode()
