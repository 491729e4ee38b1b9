# Programs that were built for NCCL, run unchanged on real GPUs.

FRAMEWORK_TESTS = t/frameworks/torch.t t/frameworks/jax.t t/frameworks/cupy.t \
	t/frameworks/nccl-tests.t
TESTS += $(FRAMEWORK_TESTS)
EXTRA_DIST += $(FRAMEWORK_TESTS) t/frameworks/common.sh t/frameworks/supervise.py \
	t/frameworks/cases.py t/frameworks/cupy_cases.py t/frameworks/jax_cases.py \
	t/frameworks/torch_cases.py t/frameworks/torch_collectives.py t/frameworks/torch_groups.py \
	t/frameworks/torch_training.py t/frameworks/torch_world.py
