#!/bin/sh
# The work of `install.sh --bundle`: pack the installer with every wheel that a device needs.
# Arguments: the archive to write, the device's machine, its versions of Python, and the Python to use here.
set -eu
archive=$1 machine=$2 versions=$3 python=$4
project=$(dirname "$(dirname "$(realpath -- "$0")")")

fail() { printf 'Error: %s\n' "$*" >&2; exit 1; }

[ ! -e "$archive" ] || fail "$archive exists. Remove it, or choose another name."
work=$(mktemp -d "$(dirname -- "$archive")/.bundle-XXXXXX") || fail "the archive's folder cannot be written."
trap 'rm -rf "$work"' EXIT
trap 'exit 1' INT TERM HUP
bundle=$work/sparsecade-bundle
mkdir "$bundle"
cp -R "$project/deploy" "$project/LICENSE" "$bundle"
"$python" -m venv "$work/venv" || fail "Python's venv is missing. On Debian, run: sudo apt install python3-venv"
pip() { TMPDIR=$work "$work/venv/bin/python" -m pip --quiet --disable-pip-version-check "$@"; }

# pip matches platform tags exactly, so name every glibc up to Bookworm's, 2.36.
set -- --platform "manylinux2014_$machine"
for minor in $(seq 17 36); do set -- "$@" --platform "manylinux_2_${minor}_$machine"; done

pip wheel --no-deps --wheel-dir "$work/own" "$project" || fail "pip could not build sparsecade."
own=$(ls "$work"/own/*.whl)
for version in $versions; do
    echo "Fetching the libraries for Python $version on $machine..." >&2
    # pip itself, for a device without python3-venv. And typing-extensions, which only older Pythons ask for:
    # pip judges that by the Python that runs here.
    pip download --only-binary :all: --python-version "$version" "$@" --dest "$bundle/wheels" \
        "${own}[service]" pip typing-extensions || fail "pip could not fetch the libraries."
done
echo "$machine $versions" >"$bundle/wheels/made-for"
tar -cf "$work/archive" -C "$work" sparsecade-bundle
mv -- "$work/archive" "$archive"
echo "Wrote $archive. On the device: tar -xf ${archive##*/} && sudo sparsecade-bundle/deploy/install.sh" >&2
