PYTHON ?= python3
BIN := .venv/bin
# TensorFlow's wheels for Intel Macs end at 2.16.2, which needs older packages than the lock's, so there pip chooses.
VERSIONS := $(if $(filter Darwin-x86_64,$(shell uname -s)-$(shell uname -m)),--prefer-binary,--constraint requirements.lock)
INSTALL := $(BIN)/python -m pip install --quiet $(VERSIONS) --editable
# Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile the package again.
COMPILE := $(BIN)/python -m compileall -q registry problems plugins

.PHONY: demo test test-all check-install lint lock

demo: .venv/dev.stamp
	$(BIN)/shardwright build python_docs --data-dir build/demo
	$(BIN)/shardwright show python_docs --data-dir build/demo -n 3

test: .venv/dev.stamp
	$(COMPILE)
	$(BIN)/pytest -n auto -m "not full"

# The tests that `make test` leaves out. Those on real files need SHARDWRIGHT_TEST_DATA.
test-all: .venv/dev-all.stamp .venv/peers.stamp
	$(COMPILE)
	SHARDWRIGHT_TEST_TRANSFORMERS=$$PWD/.venv/transformers $(BIN)/pytest -n auto -m full

# The wheel is built from the sdist, so this tries both.
check-install: .venv/dev-all.stamp
	rm -rf dist
	$(BIN)/pyproject-build --outdir dist .
	PYTHON=$(PYTHON) UV=$$PWD/$(BIN)/uv .ci/check-install "$$PWD"/dist/*.whl newest
	PYTHON=$(PYTHON) UV=$$PWD/$(BIN)/uv .ci/check-install "$$PWD"/dist/*.whl lowest
	PYTHON=$(PYTHON) .ci/check-install-without-tensorflow "$$PWD"/dist/*.whl

# mypy cannot follow the mapping of folders to packages in pyproject.toml, so it reads them through links.
lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/types/shardwright
	for name in registry problems plugins; do ln -sfn ../../../$$name build/types/shardwright/$$name; done
	MYPYPATH=build/types $(BIN)/mypy --strict -p shardwright
	PYTHONPATH=build/types $(BIN)/lint-imports --no-cache

# Needs uv. h5py is left to TensorFlow, whose wheel for each Python asks for another version of it.
lock:
	echo h5py | uv pip compile --quiet --universal --python-version 3.10 --extra dev-all --no-header --no-annotate \
		--override - --no-emit-package h5py pyproject.toml -o requirements.lock

# transformers needs an older tokenizers, so it gets a folder of its own. Megatron's reader needs only PyTorch.
.venv/peers.stamp: Makefile | .venv/dev-all.stamp
	$(BIN)/python -m pip install --quiet --upgrade --target .venv/transformers transformers==5.27.1
	$(BIN)/python -m pip install --quiet --no-deps megatron-core==0.16.1
	touch $@

.venv/%.stamp: pyproject.toml requirements.lock
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(INSTALL) ".[$*]"
	touch $@
