# SPDX-License-Identifier: BSD-3-Clause
# BinaryBuilder's recipe, which builds the source that holds it:
#
#   YGGDRASIL=/path/to/Yggdrasil julia build_tarballs.jl --verbose
using BinaryBuilder, Pkg

include(joinpath(ENV["YGGDRASIL"], "fancy_toys.jl"))
include(joinpath(ENV["YGGDRASIL"], "platforms", "cuda.jl"))

name = "Tutti"
version = v"0.1.0"

script = raw"""
cd ${WORKSPACE}/srcdir/tutti
install_license LICENSE

# nvcc fills the small /tmp of the sandbox.
export TMPDIR=${WORKSPACE}/tmp
mkdir -p ${TMPDIR}

# The kernels are the same for every target, but nvcc must be one that runs on the builder.
cuda=${prefix}/cuda
for nvcc in ${WORKSPACE}/srcdir/cuda_nvcc-*-archive; do
    if [ -d ${nvcc} ]; then
        cp -rL ${cuda} ${WORKSPACE}/cuda
        cuda=${WORKSPACE}/cuda
        cp -r ${nvcc}/bin ${nvcc}/nvvm ${cuda}
        export NVCCFLAGS="-ccbin ${CXX_FOR_BUILD}"
    fi
done

[ -x configure ] || autoreconf -i
./configure --prefix=${prefix} --build=${MACHTYPE} --host=${target} --with-cuda=${cuda} \
    --with-hwloc --with-jansson --with-verbs --disable-nccl-static --disable-gcc-check \
    CPPFLAGS="-include ${PWD}/packaging/old-glibc.h"
make -j${nproc} install
"""

products = [
    LibraryProduct("libnccl", :libnccl),
    ExecutableProduct("tutti", :tutti),
]

dependencies = [
    Dependency("Hwloc_jll"; compat = "2.1"),
    Dependency("Jansson_jll"),
    Dependency("libsodium_jll"),
    Dependency("rdma_core_jll"),
]

# A build serves the later toolkits of its major version. Yggdrasil has an x86 nvcc to cross-build
# with for CUDA 12 alone. BinaryBuilder has no GCC 16, and one GCC for both C and nvcc: 14 is the
# only one that knows C23 and that CUDA 12.9 takes.
function wanted(platform)
    arch(platform) == "x86_64" && return platform["cuda"] in ("12.9", "13.0")
    return get(tags(platform), "cuda_platform", "") == "sbsa" && platform["cuda"] == "12.9"
end

for platform in filter(wanted, CUDA.supported_platforms(min_version = v"12.9"))
    should_build_platform(triplet(platform)) || continue
    sources = BinaryBuilder.AbstractSource[DirectorySource(joinpath(@__DIR__, "..", ".."); target = "tutti")]
    if arch(platform) != "x86_64"
        push!(sources, CUDA.cuda_nvcc_redist_source(platform["cuda"], "x86_64"))
    end
    build_tarballs(ARGS, name, version, sources, script, [platform], products,
                   [dependencies; CUDA.required_dependencies(platform)];
                   augment_platform_block = CUDA.augment, lazy_artifacts = true,
                   julia_compat = "1.6", preferred_gcc_version = v"14")
end
