"""TLS for the outputs. The server's certificate and name are always checked."""

import ssl

from sparsecade.errors import InputError
from sparsecade.service.logs import describe


def client_context(ca_file: str | None, cert_file: str | None = None, key_file: str | None = None) -> ssl.SSLContext:
    """Trusts `ca_file`, or else the system's authorities. InputError if a file cannot be used."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise InputError(f"ca_file: {ca_file}: {describe(error)}") from error
    try:
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")  # never prompt
    except OSError as error:
        raise InputError(f"cert_file and key_file: {cert_file}, {key_file}: {describe(error)}") from error
    return context
