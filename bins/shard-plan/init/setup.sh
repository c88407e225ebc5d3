# shellcheck shell=bash
# Each CI job sources this: with `tests` if it plans or runs tests, and else with `report`. It is yours to edit.
# Paths and variables are inputs of reuse, so keep them the same from build to build.

# Where pip finds shardyard: a wheel's URL or path, or a requirement. Leave it empty if the runners have shard-plan.
shardyard_from=''

has() { command -v "$1" >/dev/null; }

apt_install() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    has apt-get || { echo "this runner lacks $*: install that, or say how in shardyard-setup.sh" >&2 && exit 69; }
    [ "$(id -u)" = 0 ] || as_root=(sudo -n "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y "$@"
}

# install_once INSTALLER WORD...: lets INSTALLER fill a directory, and puts its bin/ on PATH. A runner that is used
# again keeps it, until a word, a file that one names, or the project's Python packaging is different.
install_once() {
    local word dir
    dir=$(for word in "$@" pyproject.toml setup.cfg setup.py; do echo "$word" && if [ -f "$word" ]; then cat -- "$word"; fi; done | sha256sum)
    dir=$HOME/.cache/shardyard-tools/${dir:0:16}
    mkdir -p "${dir%/*}"
    (
        flock 9
        [ ! -e "$dir.done" ] || exit 0
        rm -rf "$dir"
        "$1" "$dir" "${@:2}"
        touch "$dir.done"
    ) 9>"$dir.lock"
    export PATH=$dir/bin:$PATH
}

programs_from() {
    python3 -m pip --version >/dev/null 2>&1 || apt_install python3-pip
    python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "$1" -- "$2"
}

if [ -n "$shardyard_from" ]; then
    install_once programs_from "$shardyard_from"
elif ! has shard-plan; then
    echo "this runner has no shard-plan: fill in the line shardyard_from= of shardyard-setup.sh" >&2
    exit 69
fi
[ "$1" = tests ] || return 0

# A CI system's checkout lacks these, and tests that lie in them would go unnoticed.
[ ! -e .gitmodules ] || git submodule update --init --recursive
if [ -e .gitattributes ] && grep -q filter=lfs .gitattributes; then
    has git-lfs || apt_install git-lfs
    git lfs install --local && git lfs pull
fi
