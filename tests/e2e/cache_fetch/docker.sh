# shellcheck shell=sh
# Answers as Docker's command line does, from the directory $STORE. An image is one line of text, which `run` prints.
#
# A store whose name starts with "containerd" behaves as that image store does, and any other as the classic one:
# - An id is the digest of the manifest, not of the configuration, and changes on the way between them (moby 48401).
# - A build deletes the image whose last tag it takes (moby 48907). `tag` and `load` leave an image with no tag.
# - `--iidfile` holds the configuration's digest all the same (buildx 3952).
# The command that $FAIL names fails.
set -eu
echo "$1" >>"calls.$STORE"
mkdir -p "$STORE/images" "$STORE/tags" "$STORE/containers"
cd "$STORE"

fail() { echo "Error response from daemon: $1" >&2; exit 1; }
digest() { echo "$1" | sha256sum | cut -c -64; }
file_of() { echo "tags/$(echo "$1" | tr / +)"; }
is_containerd() { [ "${STORE#containerd}" != "$STORE" ]; }
is_tagged() { grep -rqx "$1" tags; }
resolve() {
    if [ -f "images/$1" ]; then id=$1; else id=$(cat "$(file_of "$1")" 2>/dev/null) || fail "No such image: $1"; fi
}
add() {
    if is_containerd; then id=sha256:$(digest "manifest of $1"); else id=sha256:$(digest "$1"); fi
    echo "$1" >"images/$id"
}

case $1 in
    "${FAIL-}") echo half; echo 'Cannot connect to the Docker daemon' >&2; exit 1 ;;
    info) case $3 in *.Host.*) exit 1 ;; esac; echo "$3" | sed "s/{{.Name}}/host-of-$STORE/" ;;
    build) # -t TAG TEXT [--iidfile FILE]
        echo building
        before=$(cat "$(file_of "$3")" 2>/dev/null) || true
        add "$4"
        echo "$id" >"$(file_of "$3")"
        if is_containerd && [ -n "$before" ] && ! is_tagged "$before"; then rm "images/$before"; fi
        if [ $# = 6 ]; then printf 'sha256:%s' "$(digest "$4")" >"$6"; fi ;;
    image) resolve "$5"; echo "$id" ;;
    images) for file in "$(file_of "$5")":*; do
        if [ -f "$file" ]; then read -r id <"$file"; echo "$5:${file##*:} $id"; fi
    done ;;
    tag) resolve "$2"; echo "$id" >"$(file_of "$3")" ;;
    rmi)
        resolve "$2"
        if [ -e "containers/$id" ] && [ "$(grep -rlx "$id" tags | wc -l)" = 1 ]; then fail "conflict: $2 is in use"; fi
        rm "$(file_of "$2")"
        is_tagged "$id" || rm "images/$id" ;;
    save) resolve "$2"; tar -c -C images --transform "s,.*,blobs/sha256/$(digest "$(cat "images/$id")")," "$id" ;;
    load) text=$(tar -xO); add "$text"; echo "Loaded image ID: $id" ;;
    create) resolve "$2"; : >"containers/$id" ;;
    run) resolve "$2"; cat "images/$id" ;;
    *) exit 125 ;;
esac
