PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint benchmarks shipped pins

run: .venv/run.done
	$(BIN)/cfsim app

# Browser tests use the Chromium or Chrome on the PATH, or else Playwright's own.
test: .venv/test.done
	@command -v chromium || command -v chromium-browser || command -v google-chrome || $(BIN)/playwright install chromium
	$(BIN)/pytest -q -n 2 --dist loadgroup

lint: .venv/test.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmarks: .venv/benchmark.done
	$(BIN)/python -m benchmarks $(ONLY)

# About two hours on two cores. It resumes.
shipped: .venv/run.done
	$(BIN)/python -m cfsim_core.cli.rebuild_shipped $(ONLY)

pins: .venv/test.done
	$(BIN)/uv pip compile -q pyproject.toml --universal --python-version 3.11 --fork-strategy fewest \
		--no-annotate --custom-compile-command "make pins" -o requirements.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/%.done: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -r requirements.txt -e ".$(if $(filter-out run,$*),[$*])"
	touch $@
