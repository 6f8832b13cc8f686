# Sourced by the other scripts once they have set $root. `prepare` and `prepare dev` bring $venv up to date.

venv=$root/.venv

fail() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

is_suitable() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        is_suitable "$PYTHON" || fail "PYTHON is set to $PYTHON, which is not Python 3.11 or newer."
        python=$PYTHON
        return
    fi
    for python in python3 python3.13 python3.12 python3.11 python3.14 python3.15 python; do
        is_suitable "$python" && return
    done
    fail "Python 3.11 or newer is needed and none is on PATH. Install one, or set PYTHON to its path."
}

make_venv() {
    find_python
    if ! "$python" -c 'import ensurepip, venv' 2>/dev/null; then
        version=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])')
        fail "$python cannot make a virtual environment, because it has no ensurepip." \
            "On Debian or Ubuntu: sudo apt-get install python$version-venv"
    fi
    echo "Making $venv with $("$python" --version)" >&2
    "$python" -m venv --clear "$venv" >&2 || fail "could not make $venv; the cause is above."
    printf '%s\n' "$root" >"$venv/made-for"
}

prepare() {
    # A virtual environment holds absolute paths, so it outlives neither a move nor the loss of its Python.
    if ! is_suitable "$venv/bin/python" || [ ! -x "$venv/bin/pip" ] ||
        [ "$(cat "$venv/made-for" 2>/dev/null || printf '%s' "$root")" != "$root" ]; then
        make_venv
    fi
    wanted=$(cat "$root/pyproject.toml" "$root/constraints.txt" | cksum)
    case $(cat "$venv/installed" 2>/dev/null) in
        "$wanted dev" | "$wanted ${1:-}") return ;;
    esac
    echo "Installing the dependencies into $venv (once; this can take a few minutes)" >&2
    rm -f "$venv/installed"
    (cd "$root" && "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-input --prefer-binary \
        --constraint constraints.txt --editable ".${1:+[$1]}" >&2) ||
        fail "the installation failed; pip's reason is above. Run this command again to retry."
    printf '%s\n' "$wanted ${1:-}" >"$venv/installed"
}
