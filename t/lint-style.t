#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The linters that need no build: clang-format, shellcheck, ruff and mypy.
# shellcheck source=t/build-common.sh
. "$TUTTI_SRCDIR/t/build-common.sh"
cd "$TUTTI_SRCDIR" || exit

# scripts PATTERN: the files whose interpreter line matches.
scripts() {
    sources '*' | xargs grep -HnI -m 1 -E "^#!.*$1" | sed -n 's/:1:#!.*//p'
}

mapfile -t code < <(sources '*.[ch]' '*.cc' '*.[ch]pp' '*.cu' '*.cuh')
mapfile -t shell < <({ sources '*.sh' && scripts '[/ ](ba)?sh$'; } | sort -u)
mapfile -t python < <({ sources '*.py' && scripts python; } | sort -u)
# Spack's modules cannot be installed for mypy to read.
mapfile -t typed < <(printf '%s\n' "${python[@]}" | grep -v -e '^t/' -e '^packaging/spack/' -e '^$')

if linter clang-format-22; then
    check clang-format clang-format-22 --dry-run --Werror --ferror-limit=3 "${code[@]}"
fi
if linter shellcheck; then
    check shellcheck shellcheck --external-sources --source-path=SCRIPTDIR \
        quickstart .ci/run packaging/completion/tutti "${shell[@]}"
fi
if [ ${#python[@]} -gt 0 ] && linter ruff; then
    check "ruff check" ruff check --no-cache "${python[@]}"
    check "ruff format" ruff format --no-cache --diff "${python[@]}"
fi
if [ ${#typed[@]} -gt 0 ] && linter mypy; then
    check mypy mypy --strict --scripts-are-modules --cache-dir "$TUTTI_BUILDDIR/lint/mypy" \
        "${typed[@]}"
fi
done_testing
