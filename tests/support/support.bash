#!/usr/bin/env bash
# What the tests in bash share. Source it.
set -euo pipefail

# shellcheck disable=SC2034
source_dir=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
unset ABLATE_PLUGIN_PATH MAKEFLAGS MAKELEVEL
export ABLATE_OFFLINE=1

# Flags that cut a training on Fashion-MNIST down to a moment.
# shellcheck disable=SC2034
shortened=(--device cpu --set dataset.train_limit=200 --set dataset.test_limit=50)

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# Moves to a new, empty folder, $scratch, which is removed afterwards.
enter_scratch() {
    scratch=$(realpath "$(mktemp -d)")
    trap 'rm -rf "$scratch"' EXIT
    cd "$scratch"
}

# expect WORDS COMMAND...: the command succeeds, and its output has the words.
expect() {
    local output
    output=$("${@:2}" 2>&1) || fail "${*:2}"$'\n'"$output"
    [[ $output == *"$1"* ]] || fail "no '$1' from ${*:2}"$'\n'"$output"
}

# Tests fetch nothing, so the data must come from Debian's package.
need_fashion_mnist() {
    [[ -d /usr/share/datasets/fashion-mnist ]] || skip "it needs the package dataset-fashion-mnist"
    export ABLATE_DATA=$scratch/data
}

# The names by which a page's headings are linked.
anchors_of() {
    sed -nE '/^\x60{3}/,/^\x60{3}/d; s/^#+ //p' "$1" | tr '[:upper:] ' '[:lower:]-' | tr -cd 'a-z0-9_\n-'
}

# check_links FOLDER: the links of its README and docs/ lead to files and headings that exist.
check_links() {
    local page link file count=0
    for page in "$1"/README.md "$1"/docs/*.md; do
        while read -r link; do
            file=$(dirname "$page")/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            [[ -e $file ]] || fail "$page links to $link, which does not exist"
            [[ $link != *'#'* ]] || grep -qxF -- "${link#*#}" <(anchors_of "$file") ||
                fail "$page links to $link, but there is no such heading"
            count=$((count + 1))
        done < <(grep -oP '\]\(\K[^):]+(?=\))' "$page")
    done
    ((count > 100)) || fail "found only $count links under $1"
}

# script_of PAGE TAG: the page as a script.
script_of() {
    awk -v fence="\`\`\`sh $2" '/^```$/ && saving { print "END_OF_FILE" }
         /^```/ { saving = 0; running = 0 }
         running || saving { print }
         $0 == fence { running = 1 }
         /^```[a-z]+ [^ ]+\.[a-z]+$/ { saving = 1; print "cat > " $2 " <<\"END_OF_FILE\"" }' "$1"
}

# follow_pages TAG: runs each page's blocks that are fenced as "sh TAG", in a folder of its name.
follow_pages() {
    local pages page folder
    mapfile -t pages < <(grep -lsx "\`\`\`sh $1" "$source_dir"/*.md "$source_dir"/docs/*.md)
    ((${#pages[@]})) || fail "no page has an example to run"
    for page in "${pages[@]}"; do
        folder=$scratch/page-$(basename "$page" .md)
        mkdir "$folder"
        script_of "$page" "$1" >"$folder.sh"
        (cd "$folder" && bash -euxo pipefail "$folder.sh") >log 2>&1 || fail "$page"$'\n'"$(cat log)"
        echo "${page#"$source_dir"/}: $(grep -c '^+ ' log) commands ran"
    done
}
