# SPDX-License-Identifier: BSD-3-Clause
# Makes nvcc work on this system. Toolkits refuse a GCC that is newer than they are, so nvcc gets an
# older one than the rest of Tutti. That one only preprocesses the kernels: none of its code is linked.

# TUTTI_NVCC
# Follows TUTTI_CUDA. Adds what nvcc needs here to NVCC, and leaves it in tutti_nvcc_needs.
AC_DEFUN([TUTTI_NVCC], [
# Runs nvcc on a small kernel, and leaves what it said in tutti_said.
tutti_nvcc_try ()
{
    echo '__global__ void probe(int *p) { *p = 1; }' >conftest.cu
    # Not $NVCC: in CUDA 12.2, --dryrun fails when there are threads.
    tutti_try="$CUDA_HOME/bin/nvcc $tutti_nvcc_needs $NVCCFLAGS $[*] -std=c++20 -fatbin"
    tutti_said=$(eval "$tutti_try -o conftest.fatbin conftest.cu" 2>&1)
    tutti_status=$?
    printf '%s\n' "$tutti_try" "$tutti_said" >&AS_MESSAGE_LOG_FD
    rm -f conftest.cu conftest.fatbin
    return $tutti_status
}

# Prints the other compilers that are installed and know C++20, unless the user has named one.
tutti_nvcc_hosts ()
{
    AS_CASE([" $NVCCFLAGS"], [*" -ccbin"*|*" --compiler-bindir"*], [return])
    for tutti_release in 15 14 13 12 11 10; do
        command -v g++-$tutti_release
        command -v /opt/rh/gcc-toolset-$tutti_release/root/usr/bin/g++
    done
    command -v /usr/bin/g++
}

# Sets tutti_nvcc_needs to the first flags that work. If none do, tutti_refusal has nvcc's first word.
tutti_nvcc_choose ()
{
    tutti_refusal=
    for tutti_host in '' $(tutti_nvcc_hosts); do
        # From 2.41 on, glibc's GNU mode declares sinpi() and others in ways that clash with CUDA's.
        for tutti_mode in '' '-U_GNU_SOURCE -D_DEFAULT_SOURCE'; do
            tutti_nvcc_needs=$(echo ${tutti_host:+-ccbin=$tutti_host} $tutti_mode)
            tutti_nvcc_try && return
            : "${tutti_refusal:=$tutti_said}"
        done
    done
    return 1
}

tutti_nvcc_needs=
AS_IF([test -n "$CUDA_VERSION"], [
    AC_MSG_CHECKING([what nvcc needs to compile a kernel])
    tutti_nvcc_choose || AC_MSG_ERROR([nvcc cannot compile a kernel:
$tutti_refusal
If it refuses the host compiler, install an older one beside GCC 16, such as g++-12. If that is not
found by itself, name it, as in NVCCFLAGS=-ccbin=/opt/gcc-12/bin/g++.])
    AC_MSG_RESULT([${tutti_nvcc_needs:-nothing}])
    NVCC="$NVCC${tutti_nvcc_needs:+ $tutti_nvcc_needs}"
    # The names of static functions hold a hash of the source's path, unless it is given another.
    tutti_fixed_path="-Xcicc --orig_src_path_name,kernels.cu"
    tutti_nvcc_try "$tutti_fixed_path" && NVCC="$NVCC $tutti_fixed_path"
])
])
