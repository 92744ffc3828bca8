#!/bin/sh
# Run `sparsecade bench` with these arguments, from the service's installation or else from PATH.
set -eu

PATH=/opt/sparsecade/current/bin:$PATH
if ! command -v sparsecade >/dev/null; then
    echo "Error: sparsecade is not installed. Run: sudo deploy/install.sh" >&2
    exit 1
fi
if systemctl is-active --quiet sparsecade 2>/dev/null; then
    echo "The service is running, and will slow these figures. To stop it: sudo systemctl stop sparsecade" >&2
fi
exec sparsecade bench "$@"
