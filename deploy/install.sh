#!/bin/sh
# Install, upgrade or remove the sparsecade service.
set -eu
umask 022

usage() {
    cat <<'END'
Usage: sudo deploy/install.sh [OPTION]...

Installs this folder's sparsecade as a service, or upgrades it. Your config is never changed.

  --people FILE   only give the service this people file, readable by it alone
  --uninstall     remove the service; keep the config, secrets, people, snapshots and waiting events
  --purge         remove the service and all of those
  --root DIR      work below DIR, and leave the running system alone
  --python PATH   the Python to use (default: python3)

For a device with no network, on any computer and without sudo:
  --bundle FILE   only write a tar archive that holds this installer and every library
  --machine NAME  the device's: aarch64 (default) or x86_64
  --for-python V  the device's: 3.11, 3.12 or 3.13 (default: both 3.11 and 3.13, as in Bookworm and Trixie)

Examples:
  sudo deploy/install.sh
  deploy/install.sh --bundle sparsecade-pi.tar
END
}

say() { printf '%s\n' "$*" >&2; }
fail() { say "Error: $*"; exit 1; }
misuse() { say "Error: $* Try --help."; exit 2; }

action=install root='' python=python3 people='' archive='' target='' versions=''
while [ $# -gt 0 ]; do
    case $1 in
        --people | --root | --python | --bundle | --machine | --for-python) [ -n "${2-}" ] || misuse "$1 needs a value." ;;
    esac
    case $1 in
        --people) action=people people=$2; shift ;;
        --root) root=$(realpath -m -- "$2"); root=${root%/}; shift ;;
        --python) python=$2; shift ;;
        --bundle) action=bundle archive=$2; shift ;;
        --machine) target=$2; shift ;;
        --for-python) versions=$2; shift ;;
        --uninstall) action=uninstall ;;
        --purge) action=purge ;;
        -h | --help) usage; exit ;;
        *) misuse "unknown option $1." ;;
    esac
    shift
done
[ $action = bundle ] || [ -z "$target$versions" ] || misuse "--machine and --for-python go with --bundle."
case $target in '' | aarch64 | x86_64) ;; *) misuse "--machine is aarch64 or x86_64." ;; esac
case $versions in '' | 3.1[123]) ;; *) misuse "--for-python is 3.11, 3.12 or 3.13." ;; esac

project=$(dirname "$(dirname "$(realpath -- "$0")")")
wheels=$project/wheels
program=$root/opt/sparsecade
settings=$root/etc/sparsecade
state=$root/var/lib/sparsecade
cache=$root/var/cache/sparsecade
unit=$root/etc/systemd/system/sparsecade.service
account=$root/etc/sysusers.d/sparsecade.conf
link=$root/usr/local/bin/sparsecade

is_root() { [ "$(id -u)" -eq 0 ]; }
is_bundle() { [ -e "$wheels/made-for" ]; }
has_systemd() { [ -z "$root" ] && [ -d /run/systemd/system ]; }

# give OWNER PATH: to the service's group, and to root or the service. Numbers, since --root has its own accounts.
give() {
    is_root || return 0
    ids=$(awk -F: '$1 == "sparsecade" { print $3 ":" $4 }' "$root/etc/passwd")
    if [ "$1" = root ]; then chown -h "0:${ids#*:}" "$2"; else chown -hR "$ids" "$2"; fi
}

check_system() {
    machine=$(uname -m) bits=$(getconf LONG_BIT)
    case $machine/$bits in
        aarch64/64 | x86_64/64) ;;
        *) fail "sparsecade needs a 64-bit OS, and this one is $bits-bit ($machine). Install Raspberry Pi OS (64-bit)." ;;
    esac
    "$python" -c 'import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))' ||
        fail "sparsecade needs Python 3.11 to 3.13. Name one with --python."
    if is_bundle; then
        version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])') made_for=$(cat "$wheels/made-for")
        case "$made_for " in
            "$machine"*" $version "*) ;;
            *) fail "this bundle is for $made_for. Make one with --machine $machine --for-python $version." ;;
        esac
    elif ! "$python" -c 'import ensurepip' 2>/dev/null; then
        fail "Python's venv is missing. Run: sudo apt install python3-venv"
    fi
    command -v systemd-sysusers >/dev/null || fail "the service needs systemd."
    case $root:$("$python" -c 'import os, sys; print(os.path.realpath(sys.executable))') in
        :/home/* | :/root/*) fail "the service cannot see a Python in a home folder. Use --python /usr/bin/python3." ;;
    esac
}

install_libraries() {
    set -- install --quiet --disable-pip-version-check --no-cache-dir --prefer-binary
    if is_bundle; then
        for pip in "$wheels"/pip-*.whl; do :; done
        "$python" -m venv --without-pip "$release" &&
            "$release/bin/python" "$pip/pip" "$@" --no-index --find-links "$wheels" 'sparsecade[service]'
    else
        "$python" -m venv "$release" && "$release/bin/python" -m pip "$@" "${project}[service]"
    fi
}

# The new release is built beside the old one, which stays in use unless every step succeeds.
build_release() {
    mkdir -p "$program"
    release=$(mktemp -d "$program/release-XXXXXX")
    trap 'rm -rf "$release"' EXIT
    trap 'exit 1' INT TERM HUP
    chmod 755 "$release"
    say "Installing sparsecade and its libraries..."
    mkdir "$release/tmp"  # pip unpacks over 100 MB, and /tmp may be a small RAM disk
    (export TMPDIR="$release/tmp" && install_libraries) ||
        fail "pip could not install sparsecade. The service is as it was."
    rm -r "$release/tmp"
    install -m 755 "$project/deploy/reload.sh" "$release/bin"
    say "Compiling the kernels and checking the config..."
    config=$settings/config.toml
    [ -e "$config" ] || config=$project/deploy/config.toml
    NUMBA_CACHE_DIR=$release/cache "$release/bin/sparsecade" run --config "$config" --check ||
        fail "the check failed. The service is as it was."
}

install_files() {
    mkdir -p "${account%/*}" "${unit%/*}" "${link%/*}"
    echo 'u sparsecade - "sparsecade camera service" /var/lib/sparsecade' >"$account"
    if is_root; then systemd-sysusers ${root:+"--root=$root"} "$account"; fi
    rm -rf "$cache"
    install -d -m 750 "$settings"
    install -d -m 700 "$settings/secrets" "$state" "$cache"
    if [ -d "$release/cache" ]; then cp -R "$release/cache/." "$cache" && rm -r "$release/cache"; fi
    install -m 644 "$project/deploy/config.toml" "$settings/config.example.toml"
    if [ ! -e "$settings/config.toml" ]; then
        install -m 640 "$project/deploy/config.toml" "$settings/config.toml"
        give root "$settings/config.toml"
    fi
    give root "$settings"
    give service "$state"
    give service "$cache"
    install -m 644 "$project/deploy/sparsecade.service" "$unit"
}

switch_release() {
    first=true
    [ ! -e "$program/current" ] || first=false
    sync -f "$release"
    trap - EXIT
    ln -sfn "${release##*/}" "$program/next"
    mv -T "$program/next" "$program/current"
    ln -sfn ../../../opt/sparsecade/current/bin/sparsecade "$link"
    for old in "$program"/release-*; do
        [ "$old" = "$release" ] || rm -rf "$old"
    done
    if has_systemd; then
        systemctl daemon-reload
        if $first; then systemctl enable --now sparsecade; else systemctl try-restart sparsecade; fi
    else
        say "The service was not started: no systemd runs in ${root:-/}."
    fi
    say "Installed. Edit $settings/config.toml, then run: sudo systemctl restart sparsecade"
}

install_people() {
    [ -d "$program/current" ] || fail "install the service first."
    rm -f "${state%/*}"/.sparsecade-people-*  # an earlier installer's draft, if it was killed
    "$program/current/bin/python" "$project/deploy/give_people.py" "$people" "$state"
    say "The service now has $state/people.bin. Name it under [recognition] in the config."
}

uninstall() {
    if has_systemd && [ -e "$unit" ]; then systemctl disable --now sparsecade; fi
    [ ! -L "$link" ] || rm "$link"
    rm -rf "$program" "$cache" "$unit" "$account"
    if [ $action = purge ]; then
        rm -rf "$settings" "$state" "${state%/*}"/.sparsecade-people-* "$unit.d"
        if [ -z "$root" ] && id sparsecade >/dev/null 2>&1; then userdel sparsecade; fi
        say "Removed the service, with its config, secrets, people, snapshots and waiting events."
    else
        say "Removed the service. Kept $settings and $state; --purge removes them too."
    fi
    if has_systemd; then systemctl daemon-reload; fi
}

if [ $action = bundle ]; then
    ! is_bundle || fail "this is a bundle already. Make one from a clone of the repository."
    exec sh "$project/deploy/bundle.sh" "$archive" "${target:-aarch64}" "${versions:-3.11 3.13}" "$python"
fi
[ $action != install ] || check_system
[ -n "$root" ] || is_root || fail "run this with sudo."
case $action in
    install) build_release; install_files; switch_release ;;
    people) install_people ;;
    *) uninstall ;;
esac
