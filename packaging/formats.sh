# SPDX-License-Identifier: BSD-3-Clause
# Turns one compiled cell into the files of a release, in $out.
#
# These take from the caller: $work, a scratch folder; $log; $dist, the source tarball; $tree, the
# build; $architecture, $name and $source; and what the recipes read from the environment.
# shellcheck shell=bash disable=SC2154

# licences: the notices of the libraries that are linked in.
licences() {
    local name
    for name in "${BUNDLED[@]}"; do
        printf '\nThese files hold %s, under this licence:\n\n' "$name"
        cat "$cache/sources/$name/$([ "$name" = hwloc ] && echo COPYING || echo LICENSE)"
    done
}

# unpack FOLDER: the source, without its top folder.
unpack() {
    fresh "$1"
    tar -C "$1" --strip-components=1 --no-same-owner -xf "$dist"
}

# Installs the cell in $work/stage/$name, so that it works wherever it is put.
stage() {
    local root=$work/stage/$name
    [ ! -d "$root" ] || return 0
    logged "$log" make -C "$tree" install-strip DESTDIR="$work/stage/root"
    mv "$work/stage/root$HOME_PREFIX" "$root"
    # shellcheck disable=SC2016
    sed -i 's|^prefix=.*|prefix=${pcfiledir}/../..|' "$root"/lib/pkgconfig/*.pc
    mkdir -p "$root/share/doc/tutti"
    cp -r "$source"/{README.md,CHANGELOG.md,docs} "$root/share/doc/tutti"
    { cat "$source/LICENSE" && licences; } >"$root/share/doc/tutti/LICENSE"
}

format_txz() {
    stage
    archive "$work/stage" "$name" | xz -T1 >"$out/$name.txz"
}

# gzip, since slim containers have no xz.
format_run() {
    local sum
    stage
    archive "$work/stage" "$name" | gzip -n >"$work/payload"
    read -r sum _ < <(sha256sum "$work/payload")
    sed "s/@NAME@/$name/; s/@ARCHITECTURE@/$architecture/; s/@GLIBC@/$GLIBC/; s/@SUM@/$sum/" \
        "$source/packaging/installer.sh" | cat - "$work/payload" >"$out/$name.run"
    chmod +x "$out/$name.run"
}

format_deb() {
    need dh debhelper
    unpack "$work/deb/tutti"
    { echo 'Comment:' && licences | sed 's/^\s*$/./; s/^/ /'; } >>"$work/deb/tutti/debian/copyright"
    logged "$log" env -C "$work/deb/tutti" DEB_BUILD_OPTIONS='nocheck noautodbgsym' \
        TUTTI_GLIBC="$GLIBC" dpkg-buildpackage -b -d -uc -a"$(debian_architecture "$architecture")"
    mv "$work"/deb/*.deb "$out"
}

# The settings are those of RHEL 8, whatever system this runs on. rpm 4.20 renamed the one for dates.
format_rpm() {
    local triplet setting defines=()
    need rpmbuild rpm
    triplet=$(triplet "$architecture")
    fresh "$work/rpm"
    { cat "$source/LICENSE" && licences; } >"$work/rpm/LICENSE"
    for setting in "_topdir $work/rpm" "_sourcedir ${dist%/*}" "_host $triplet" \
        "_build $(triplet "$(uname -m)")" "_rpmformat 4" "_enable_debug_packages 0" \
        "__strip $triplet-strip" "__objdump $triplet-objdump" "_lib lib64" \
        "_buildhost tutti" "_binary_payload w6.xzdio" "_build_id_links none" \
        "use_source_date_epoch_as_buildtime 1" "clamp_mtime_to_source_date_epoch 1" \
        "build_mtime_policy clamp_to_source_date_epoch" "tutti_licence $work/rpm/LICENSE"; do
        defines+=(--define "$setting")
    done
    logged "$log" rpmbuild -bb --nodeps --without check --target "$architecture" "${defines[@]}" \
        "$source/rpm/tutti.spec"
    mv "$work"/rpm/RPMS/*/*.rpm "$out"
}
