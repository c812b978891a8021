# Every target builds the environment it needs, and rebuilds it when the pins change.

PYTHON ?= python3
GPU_PYTHON ?= python3
BIN := .venv/bin
PEERS_BIN := .venv-peers/bin
CONFORMANCE_BIN := .venv-conformance/bin

DEMO_READY := .venv/.demo-ready
DEV_READY := .venv/.dev-ready
PEERS_READY := .venv-peers/.ready
CONFORMANCE_READY := .venv-conformance/.ready

.PHONY: demo test record interop bench conformance compatibility soak test-gpu bench-gpu
.NOTPARALLEL:

# These are about the CPU, also on a machine with a card.
test record interop bench conformance soak: export CUDA_VISIBLE_DEVICES :=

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

soak: $(DEV_READY)
	$(BIN)/python -m tests.soak.op_faults 1000000
	$(BIN)/python -m tests.soak.parser_faults 10000

# These two install nothing, so that a short time on a card is enough.
test-gpu:
	PYTHONPATH=src KEENFLOW_TEST_CARD=1 $(GPU_PYTHON) -m pytest tests/devices/gpu $(ARGS)
	PYTHONPATH=src $(GPU_PYTHON) examples/digits.py

bench-gpu:
	PYTHONPATH=src $(GPU_PYTHON) -m benchmarks.gpu $(ARGS)

compatibility: $(DEV_READY)
	$(BIN)/python -m tests.compatibility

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
