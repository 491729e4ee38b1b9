# Programs that were built for NCCL, run unchanged.

FRAMEWORK_TESTS = t/frameworks/torch.t t/frameworks/jax.t t/frameworks/cupy.t \
	t/frameworks/nccl-tests.t t/frameworks/mpi-split.t t/frameworks/old-programs.t
TESTS += $(FRAMEWORK_TESTS)
EXTRA_DIST += $(FRAMEWORK_TESTS) t/frameworks/common.sh t/frameworks/supervise.py \
	t/frameworks/cases.py t/frameworks/cupy_cases.py t/frameworks/jax_cases.py \
	t/frameworks/torch_cases.py t/frameworks/torch_collectives.py t/frameworks/torch_groups.py \
	t/frameworks/torch_training.py t/frameworks/torch_world.py t/frameworks/mpi-split.c

check_PROGRAMS += t/frameworks/old-2.15 t/frameworks/old-2.18
t_frameworks_old_2_15_SOURCES = t/frameworks/old-program.c
t_frameworks_old_2_15_CPPFLAGS = -D_DEFAULT_SOURCE -DRELEASE=21505
t_frameworks_old_2_15_LDADD = libnccl.la
t_frameworks_old_2_15_LDFLAGS = -no-install
t_frameworks_old_2_18_SOURCES = t/frameworks/old-program.c
t_frameworks_old_2_18_CPPFLAGS = -D_DEFAULT_SOURCE -DRELEASE=21805
t_frameworks_old_2_18_LDADD = libnccl.la
t_frameworks_old_2_18_LDFLAGS = -no-install
