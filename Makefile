# Each target sets up what it needs in .venv, then runs.
# With PYTHON=/path/to/python it uses that environment's packages instead, offline.

VENV := .venv
RUN := $(or $(PYTHON),$(VENV)/bin/python)
needs = $(if $(PYTHON),installed-offline,$(addprefix $(VENV)/installed-,$(1)))
peers = $(addprefix $(if $(PYTHON),offline-peer-,$(VENV)/peer-),$(1))

# Without ARGS, the peers run the 94 problems that the published figures are of.
PEERS := --roofline $(if $(ARGS),,'--benchmark_filter=-typeCasting|Chip|shapes|^conv_|layout')
TORCH ?= torch==2.13.0
# The user's own budgets, if ARGS has any, take the place of these.
OWN_BUDGETS := $(filter --quick --min-% --max-% --stopping-criterion% --timeout%,$(ARGS))
GPU_BUDGETS := $(if $(OWN_BUDGETS),,--min-time 0.15 --max-time 0.21 --batch-target-time 0.05)
# Float32 products are split from sm_80 up, unless ARGS has a math or a dtype of its own.
math = $(if $(findstring math,$(ARGS))$(findstring dtype,$(ARGS)),,-a math=$(1))
BOTH := strict,split
HAS_AMX = $(shell grep -s -m 1 -o amx_bf16 /proc/cpuinfo)

ifneq ($(filter %-gpu,$(MAKECMDGOALS)),)
CUDA_MAJOR := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA [A-Za-z ]*Version: *\([0-9]*\).*/\1/p')
ifeq ($(CUDA_MAJOR),)
$(error no NVIDIA GPU found: nvidia-smi is missing or reports none)
endif
ifneq ($(filter 9 10 11,$(CUDA_MAJOR)),)
$(error the NVIDIA driver supports CUDA $(CUDA_MAJOR), and tensorbench needs 12 or later)
endif
# CUDA 13 and cuDNN 9.11 dropped the GPUs before sm_75, whatever the driver supports.
BEFORE_SM_80 := $(filter 5.% 6.% 7.%,$(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader))
OLD_GPUS := $(filter-out 7.5,$(BEFORE_SM_80))
CUDA := $(if $(OLD_GPUS)$(filter 12,$(CUDA_MAJOR)),12,13)
CUDNN := cudnn$(CUDA)$(if $(OLD_GPUS),-sm70)
# The packages for the two would overwrite each other's files.
ifneq ($(if $(PYTHON),,$(wildcard $(VENV)/installed-cud*$(filter-out $(CUDA),12 13)*)),)
$(error this machine needs CUDA $(CUDA), and $(VENV) was set up for another: run make clean)
endif
endif

.PHONY: bench bench-gpu test test-all test-wheel test-gpu lint clean installed-offline
.PHONY: bench-peers bench-peers-gpu build-eigen

bench: $(call needs,base)
	@$(RUN) -m tensorbench $(or $(ARGS),'contraction.*'$(if $(HAS_AMX), -a math=$(BOTH)))

# A second --backend would add to the first, so ours gives way to one in ARGS.
BACKENDS = $(if $(findstring --backend,$(ARGS)),,--backend $(DEFAULT_BACKENDS))
bench-gpu: DEFAULT_BACKENDS = cupy,cupy-stock
bench-peers: DEFAULT_BACKENDS = numba,eigen,numpy,torch,torch-compile,jax
bench-peers-gpu: DEFAULT_BACKENDS = cupy,cupy-stock,eigen-cuda,torch-cuda,torch-compile-cuda,jax-cuda

bench-gpu: $(call needs,$(CUDNN))
	@$(RUN) -m tensorbench $(BACKENDS) $(GPU_BUDGETS) $(call math,$(BOTH)) $(ARGS)
ifndef ARGS
	@echo
	@$(RUN) -m tensorbench 'conv_FWD_resnet50.*NHWC' --backend cudnn --rounds 1 $(GPU_BUDGETS)
endif

bench-peers: build-eigen $(call peers,torch jax)
	@$(RUN) -m tensorbench $(BACKENDS) --by-family numba $(PEERS) $(ARGS)

bench-peers-gpu: $(call needs,cuda$(CUDA) jax-cuda$(CUDA)) $(call peers,eigen torch jax)
	@$(RUN) -m tensorbench_eigen eigen-cuda >/dev/null
	@$(RUN) -m tensorbench $(BACKENDS) --by-family cupy $(PEERS) $(GPU_BUDGETS) \
	    $(call math,$(if $(BEFORE_SM_80),strict,split)) $(ARGS)

build-eigen: $(call peers,eigen)
	@echo "Compiling Eigen's kernels, unless they are cached" >&2
	@$(RUN) -m tensorbench_eigen >/dev/null

# Looked for only when a recipe runs, and so after the install.
ALL_CORES = $(shell $(RUN) -c 'import xdist' 2>/dev/null && \
    echo --numprocesses logical --maxprocesses 16 --dist worksteal)

test: $(call needs,dev)
	$(RUN) -m pytest $(ALL_CORES) -m 'not slow and not gpu' $(ARGS)

test-all: $(call needs,dev)
	$(RUN) -m pytest $(ALL_CORES) $(ARGS)

test-wheel: $(call needs,dev test-wheel) $(call peers,torch jax)
	.ci/test-wheel $(RUN) $(ARGS)

test-gpu: $(call needs,test $(CUDNN))
	$(RUN) -m pytest -m gpu --require-gpu $(ARGS)

lint: $(call needs,dev)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	PYTHONPATH=.:plugins $(RUN) -c 'from importlinter.cli import lint_imports_command as lint; lint()'

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/created:
	@for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	    if $$python -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; \
	    then exec $$python -m venv $(VENV); fi; \
	done; \
	echo "tensorbench needs Python 3.11 or later with venv: apt install python3-venv, brew install python, or see python.org/downloads" >&2; \
	exit 1
	@touch $@

# pip compiles no bytecode for an editable install, and Python may be told not to either.
$(VENV)/installed-%: setup.cfg | $(VENV)/created
	@echo "Installing tensorbench in $(VENV)" >&2
	@$(RUN) -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@$(RUN) -m compileall -q tensorbench plugins benches
	@touch $@

installed-offline:
	@$(RUN) -c 'import tensorbench_benches' 2>/dev/null || \
	    $(RUN) -m pip install --quiet --no-index --no-deps --no-build-isolation --editable .

$(VENV)/peer-%: plugins/contrib/tensorbench-%/pyproject.toml | $(VENV)/installed-base
	@echo "Installing tensorbench-$* in $(VENV)" >&2
	@$(RUN) -m pip install --quiet --editable $(<D) $(if $(filter torch,$*),'$(TORCH)')
	@touch $@

offline-peer-%: installed-offline
	@$(RUN) -c 'import tensorbench_$*' 2>/dev/null || $(RUN) -m pip install --quiet \
	    --no-index --no-deps --no-build-isolation --editable plugins/contrib/tensorbench-$*
