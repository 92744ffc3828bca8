"""The work of `install.sh --people`. Arguments: the people file, and the service's state folder."""

import os
import sys
from pathlib import Path

import msgspec

from sparsecade import InputError
from sparsecade.io.files import locked, write_atomically
from sparsecade.recognition import read_people


def main(source: str, state: str) -> None:
    """Read as root, but write as the service: root should not write where another user can lay links."""
    data = msgspec.msgpack.encode(read_people(source))
    os.chdir(state)
    folder = Path()
    if os.getuid() == 0:
        owner = folder.stat()
        os.setgroups([])
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)
    with locked(folder):
        write_atomically(folder / "people.bin", data, private=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
