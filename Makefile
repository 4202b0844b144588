PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs vignettes bench gpu

demo: .venv/package
	$(BIN)/linkedmf impute rna=data/rna.tsv protein=data/protein.tsv \
		--samples data/samples.tsv --group-by tissue --out results/demo --overwrite

test: .venv/test
	$(BIN)/pytest

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/lint
	$(BIN)/mkdocs build --strict

# On a machine with an NVIDIA GPU. It needs no data.
gpu: .venv/test
	$(BIN)/pip install --quiet --editable ".[gpu]"
	$(BIN)/python -c "import linkedmf.core.devices as d; d.device_namespace('cuda')"
	$(BIN)/pytest -m cuda
	$(BIN)/python -m benchmarks.gpu

vignettes: .venv/test
	$(BIN)/python -m vignettes.render

bench: .venv/test .venv/peers
	$(BIN)/python -m benchmarks.everything
	$(BIN)/python -m benchmarks.svd
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.structure
	$(BIN)/python -m benchmarks.accuracy
	$(BIN)/python -m benchmarks.studies
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.peers
	$(BIN)/python -m benchmarks.analysis
	$(BIN)/python -m benchmarks.large
	$(BIN)/python -m benchmarks.classic
	$(BIN)/python -m benchmarks.recommend.compare
	$(BIN)/python -m benchmarks.recommend.scale
	$(BIN)/python -m benchmarks.recommend.interfaces

# Dependency groups need pip 25.1.
.venv/package: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable .
	touch $@

# mvlearn pins an old matplotlib, so it comes without its dependencies.
.venv/test .venv/lint .venv/peers: .venv/package
	$(BIN)/pip install --quiet --group $(@F)
	$(if $(filter peers,$(@F)),$(BIN)/pip install --quiet --no-deps mvlearn==0.5.0)
	touch $@
