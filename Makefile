PYTHON ?= python3
DATA ?=

.PHONY: help demo test lint benchmark clean
.DELETE_ON_ERROR:

help:
	@echo "make demo                   train a small detector, find a face, and write pictures to out/"
	@echo "make test                   run the tests; SPARSECADE_DATA=folder adds those on real data"
	@echo "make lint                   check style, types and the direction of imports"
	@echo "make benchmark DATA=folder  measure everything beside the peers, into out/benchmarks/"
	@echo "make clean                  remove the environments and out/"

demo: .venv/installed
	.venv/bin/python examples/demo.py out

test: .venv/installed
	.venv/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile -rfEs

lint: .venv/installed
	failed=0; \
	for check in 'ruff check' 'ruff format --check' mypy 'lint-imports --no-cache --no-logo'; do \
		.venv/bin/$$check || failed=1; \
	done; exit $$failed

benchmark: .venv-peers/installed
	$(if $(DATA),,$(error Name the data folder: make benchmark DATA=folder))
	.venv-peers/bin/python benchmarks/everything.py "$(DATA)"

clean:
	rm -rf .venv .venv-peers out

# An environment with the project in it, installed by uv because pip takes several times as long.
define environment
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' \
		|| { echo "sparsecade needs Python 3.11 to 3.13. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check uv
	$(@D)/bin/uv pip install --quiet --python $(@D) --editable '.[dev]'
endef

.venv/installed: pyproject.toml
	$(environment)
	@touch $@

# OpenCV's cascades and LBPH are in its contrib wheel, which cannot stand beside the plain ones.
# `trackers` has ByteTrack.
.venv-peers/installed: pyproject.toml
	$(environment)
	$(@D)/bin/uv pip install --quiet --python $(@D) 'trackers>=2.6'
	$(@D)/bin/uv pip uninstall --quiet --python $(@D) opencv-python-headless opencv-python
	$(@D)/bin/uv pip install --quiet --python $(@D) opencv-contrib-python-headless
	@touch $@
