# Every target builds the environment it needs, and rebuilds it when the pins change.

PYTHON ?= python3
GPU_PYTHON ?= python3
PYTHONS ?= python3.11 python3.14
BIN := .venv/bin
PEERS_BIN := .venv-peers/bin
CONFORMANCE_BIN := .venv-conformance/bin
ARM := .venv-arm

DEMO_READY := .venv/.demo-ready
DEV_READY := .venv/.dev-ready
PEERS_READY := .venv-peers/.ready
CONFORMANCE_READY := .venv-conformance/.ready

.PHONY: demo test record interop bench conformance compatibility public-api
.PHONY: soak test-installs test-emulated test-gpu bench-gpu
.NOTPARALLEL:

# These are about the CPU, also on a machine with a card.
test record interop bench conformance soak test-emulated: export CUDA_VISIBLE_DEVICES :=

demo: $(DEMO_READY)
	$(BIN)/python examples/digits.py

test: $(DEV_READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -n 2

record: $(PEERS_READY)
	$(PEERS_BIN)/python -m tests.record
	$(PEERS_BIN)/python -m tests.capi.record

# The tests that need keenflow and a peer in one process. TensorFlow's oneDNN kernels abort on
# some empty tensors.
interop: $(PEERS_READY)
	TF_ENABLE_ONEDNN_OPTS=0 $(PEERS_BIN)/pytest --noconftest -o addopts=--import-mode=importlib -o "pythonpath=. src" tests/interop

# To print some rows only: make bench ARGS="--only mlp --engines keenflow,jax-jit"
bench: $(DEMO_READY) $(PEERS_READY)
	$(PEERS_BIN)/python -m benchmarks $(ARGS)

# Other libraries' own tests. ARGS="--extra" runs more of them, and "--tensorflow" compares.
conformance: $(CONFORMANCE_READY) $(if $(findstring --tensorflow,$(ARGS)),$(PEERS_READY))
	$(CONFORMANCE_BIN)/python -m conformance $(ARGS)

soak: $(DEV_READY) $(PEERS_READY)
	$(BIN)/python -m tests.soak.op_faults 1000000
	$(BIN)/python -m tests.soak.parser_faults 10000
	$(BIN)/python -m tests.soak.interrupts 1
	$(BIN)/python -m tests.soak.growth 1
	$(BIN)/python -m tests.soak.random_programs 100000
	TF_ENABLE_ONEDNN_OPTS=0 PYTHONPATH=$(CURDIR)/src $(PEERS_BIN)/python -m tests.soak.random_programs 10000 tensorflow

test-installs: $(DEV_READY)
	$(BIN)/python -m tests.installing $(PYTHONS)

# All of keenflow runs on the emulated processor, LLVM too. It needs qemu-user and mmdebstrap.
# QEMU 7 reads 16 bytes for the 8 of `cvtdq2pd`, which trips the guard pages of the windows' tests.
# `make test` runs those for SSE on the host.
EMULATED := $(patsubst %,tests/jit/test_%.py,kernels elementary special_functions indexing flow bands random_numbers)
test-emulated: $(DEV_READY) $(ARM)/.ready
	PYTHONPATH=src:$(ARM)/site qemu-aarch64 -cpu neoverse-n1 -L $(ARM) $(ARM)/usr/bin/python3 -m pytest $(EMULATED) tests/jit/test_windows.py $(ARGS)
	qemu-x86_64 -cpu Nehalem $(BIN)/python -m pytest $(EMULATED) $(ARGS)

# These two install nothing, so that a short time on a card is enough.
test-gpu:
	PYTHONPATH=src KEENFLOW_TEST_CARD=1 $(GPU_PYTHON) -m pytest tests/devices/gpu $(ARGS)
	PYTHONPATH=src $(GPU_PYTHON) examples/digits.py

bench-gpu:
	PYTHONPATH=src $(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

compatibility: $(DEV_READY)
	$(BIN)/python -m tests.compatibility

public-api: $(DEV_READY)
	$(BIN)/python -m tests.public_api

$(ARM)/.ready: constraints.txt | $(DEV_READY)
	rm -rf $(ARM)
	mmdebstrap --variant=extract --arch=arm64 --include=python3,libstdc++6 bookworm $(ARM)
	$(BIN)/uv pip install --quiet --target $(ARM)/site --python-version 3.11 --only-binary :all: \
		--python-platform aarch64-manylinux_2_36 --constraint constraints.txt \
		--requirement pyproject.toml pytest hypothesis
	touch $@

$(BIN)/pip $(PEERS_BIN)/pip $(CONFORMANCE_BIN)/pip:
	$(PYTHON) -m venv $(@:/bin/pip=)

$(DEMO_READY) $(DEV_READY): .venv/.%-ready: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@

$(PEERS_READY): requirements-peers.txt requirements-openvino.txt | $(PEERS_BIN)/pip
	$(PEERS_BIN)/pip install --quiet --requirement requirements-peers.txt
	$(PEERS_BIN)/pip install --quiet --no-deps --requirement requirements-openvino.txt
	touch $@

$(CONFORMANCE_READY): pyproject.toml constraints.txt requirements-conformance.txt | $(CONFORMANCE_BIN)/pip
	$(CONFORMANCE_BIN)/pip install --quiet --constraint constraints.txt --editable ".[keras]" \
		--requirement requirements-conformance.txt
	touch $@
