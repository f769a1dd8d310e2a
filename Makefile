PYTHON ?= python3
CUDA ?= cuda12
VENV ?= .venv
BIN = $(VENV)/bin

# make bench DATA=folder ONLY="a9a skin"
BENCH = env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m
BENCH_OPTIONS = $(if $(DATA),--data $(DATA)) $(ONLY)

.PHONY: demo test lint docs bench figures gpu clean
.PRECIOUS: $(VENV)/has-%

demo: $(VENV)/has-package
	$(BIN)/daskkernel demo

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/has-docs
	$(BIN)/sphinx-build -q -W --keep-going docs dist/docs

bench: $(VENV)/has-bench
	$(BENCH) benchmarks.svm $(BENCH_OPTIONS)

figures: $(VENV)/has-bench
	$(BENCH) benchmarks.report $(BENCH_OPTIONS)

# make gpu CUDA=cuda13
gpu: $(VENV)/has-test $(VENV)/has-$(CUDA)
	$(BIN)/python -m pip install -q torch
	$(BIN)/python -m pytest -q tests/test_gpu.py
	$(BENCH) benchmarks.gpu $(BENCH_OPTIONS)

clean:
	rm -rf $(VENV) dist

$(VENV)/has-package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e .
	touch $@

$(VENV)/has-%: $(VENV)/has-package
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
