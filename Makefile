UV := $(shell command -v uv || echo .tools/bin/uv)
BIN := .venv/bin

# Apple Silicon needs an arm64 Python even when this shell runs under Rosetta.
ifeq ($(shell sysctl -n hw.optional.arm64 2>/dev/null),1)
PYTHON := cpython-3.12-macos-aarch64-none
else
PYTHON := >=3.11,<3.13
endif

# More back ends, such as EXTRAS="torch mlx".
EXTRAS ?=
NVIDIA := $(wildcard /proc/driver/nvidia/version /usr/lib/wsl/lib/libcuda.so.1)
CUDA := $(if $(NVIDIA),cuda)
ifneq ($(and $(NVIDIA),$(filter torch jax,$(EXTRAS))),)
$(error PyTorch and JAX need other CUDA libraries than TensorFlow. Run 'make torch' or 'make jax')
endif

.PHONY: run serve test quick lint install back-ends torch jax mlx bench wheel reference

run: install
	$(BIN)/macbench-agent submit --quick --server ""
	$(BIN)/macbench-server top
	@echo
	@echo "To open it in a browser, run 'make serve' and go to http://127.0.0.1:8765"

serve: install
	$(BIN)/macbench-server serve

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The tests that start no other program, and the linters.
quick: lint
	$(BIN)/pytest -m "not (worker or server or browser or command or slow)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

install: $(UV)
	$(UV) sync --quiet --inexact --python '$(PYTHON)' $(addprefix --extra ,$(CUDA) $(EXTRAS))

# Each other back end alone, without TensorFlow. pip, unlike uv, honours a local CPU
# build of PyTorch in PIP_FIND_LINKS or PIP_EXTRA_INDEX_URL.
back-ends: torch jax mlx

torch jax mlx: %: .tools/envs/%/ready
	@echo "Measure with: .tools/envs/$@/bin/macbench-agent submit --backend $@"

.tools/envs/%/ready: pyproject.toml | install
	$(UV) venv --quiet --clear --seed --python $(BIN)/python $(@D)
	$(if $(filter torch,$*),$(@D)/bin/pip install --quiet torch==2.13.0)
	$(UV) pip install --quiet --python $(@D) --editable '.[$*]' $(if $(NVIDIA),$(if $(filter jax,$*),'jax[cuda12]'))
	touch $@

bench: install
	$(BIN)/python -m benchmarks.$(NAME)

wheel: $(UV)
	$(UV) build --quiet --wheel --clear

reference: install
	$(BIN)/python -m scripts.command_reference > docs/commands.md

.tools/bin/uv:
	python3 scripts/fetch_uv.py
