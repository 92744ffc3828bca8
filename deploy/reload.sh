#!/bin/sh
# The unit's ExecReload: ask the service to read its config again, and fail if it keeps the old one.
set -eu

answer=$RUNTIME_DIRECTORY/reload  # the service writes it: empty, or why it refused
rm -f "$answer"
kill -HUP "$MAINPID"
until [ -e "$answer" ]; do
    kill -0 "$MAINPID" 2>/dev/null || { echo "The service ended during the reload." >&2; exit 1; }
    sleep 0.1
done
[ -s "$answer" ] || exit 0
printf '%s\n' "$(cat "$answer")" >&2
exit 1
