#!/bin/sh
# SPDX-License-Identifier: BSD-3-Clause
# Installs @NAME@. A gzipped tar file follows this script.
set -eu

name='@NAME@' architecture='@ARCHITECTURE@' glibc='@GLIBC@' sum='@SUM@'
home=/opt/tutti

usage() {
    cat <<END
usage: sh $name.run [--prefix DIR] [--force] [--check | --list | --uninstall]

  --prefix DIR  install in DIR ($home)
  --force       overwrite files that are not Tutti's, and ignore the machine's kind
  --check       only verify this file
  --list        only list the files
  --uninstall   remove the Tutti that an installer put in DIR
END
}

die() {
    printf '%s.run: %s\n' "$name" "$*" >&2
    exit 1
}

payload() {
    sed '1,/^exit$/d' "$0"
}

files() {
    payload | tar -tzf - | sed -n 's|^[^/]*/\(.*[^/]\)$|\1|p'
}

verify() {
    [ "$(payload | sha256sum)" = "$sum  -" ] || die "this file is damaged: fetch it again"
}

# Prints why the files cannot work here, or would replace another NCCL's.
objections() {
    [ "$(uname -m)" = "$architecture" ] || echo "it is for $architecture, and this is $(uname -m)"
    have=$(getconf GNU_LIBC_VERSION 2>/dev/null) || have='another libc'
    [ "${have#glibc 2.}" -ge "${glibc#2.}" ] 2>/dev/null ||
        echo "it needs glibc $glibc, and this is $have"
    files | while read -r file; do
        if [ -e "$prefix/$file" ] && ! grep -qsFx "$file" "$manifest"; then
            echo "$prefix/$file exists and is not Tutti's"
        fi
    done
}

uninstall() {
    list=$(cat "$manifest")
    printf '%s\nshare/doc/tutti/files\n' "$list" | while read -r file; do
        rm -f "$prefix/$file"
        (cd "$prefix" && rmdir -p "${file%/*}" 2>/dev/null) || true
    done
}

# The unit is the one file that names the prefix. To systemd, a % is special.
relocate_unit() {
    unit=$prefix/lib/systemd/system/tutti-monitor.service
    quoted=$(printf '%s\n' "$prefix" | sed 's/[\\&|]/\\&/g; s/%/%%/g')
    [ ! -f "$unit" ] || sed -i "s|$home|$quoted|" "$unit"
}

install() {
    verify
    objections=$($force || objections)
    [ -z "$objections" ] || die "nothing was installed (--force overrides this):
$objections"
    { mkdir -p "$prefix" && [ -w "$prefix" ]; } || die "cannot write to $prefix: choose a --prefix"
    [ ! -f "$manifest" ] || uninstall
    # The list comes first, so that an interrupted installation can be repeated or removed.
    mkdir -p "${manifest%/*}"
    files >"$manifest"
    payload | (cd "$prefix" && tar -xzf - --strip-components=1 --no-same-owner --no-overwrite-dir \
        --keep-directory-symlink)
    relocate_unit
    echo "Installed $name. Try: $prefix/bin/tutti bench"
}

prefix=$home force=false action=install
while [ $# -gt 0 ]; do
    case $1 in
    --prefix=*) prefix=${1#*=} ;;
    --prefix) prefix=${2-} && shift $(($# > 1)) ;;
    --force) force=true ;;
    --check | --list | --uninstall) action=${1#--} ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && die "unknown option '$1'" ;;
    esac
    shift
done
case $prefix in
'') die "--prefix needs a folder" ;;
\~ | \~/*) prefix=$HOME${prefix#?} ;;
/*) ;;
*) prefix=$PWD/$prefix ;;
esac
manifest=$prefix/share/doc/tutti/files
export LC_ALL=C
umask 022

case $action in
check) verify && echo "$name.run is intact" ;;
list) verify && files ;;
install) install ;;
uninstall)
    [ -f "$manifest" ] || die "no installer has put Tutti in $prefix"
    uninstall
    ;;
esac
exit
