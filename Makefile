PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/pip install
# One more than two cores, because many tests wait on a cluster.
TEST_PROCESSES ?= 3
# The tests start many processes, and each would compile all that it imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-spark lint bench clean

demo: .venv/installed
	$(BIN)/loan-analytics demo --out demo-out

test: .venv/installed-dev .venv/compiled
	$(BIN)/pytest -n $(TEST_PROCESSES) --dist worksteal

# The exported queries on Spark. It needs Java.
test-spark: .venv/installed-spark
	TEST_DIALECTS=spark $(BIN)/pytest tests/deploy/test_sql.py -k spark

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# FILE is a full-size CSV and LARGER one of ten times that; TABLES are for quality, as FILE=LABEL.
# Each defaults to generated loans.
bench: .venv/installed-bench
	$(BIN)/python benchmarks/knn.py $(FILE)
	$(BIN)/python benchmarks/reading.py $(LARGER)
	$(BIN)/python benchmarks/bayes.py
	$(BIN)/python benchmarks/scorecard.py $(FILE)
	$(BIN)/python benchmarks/quality.py $(TABLES)
	$(BIN)/python benchmarks/command.py $(FILE)
	$(BIN)/python benchmarks/fine.py $(FILE)
	$(BIN)/python benchmarks/scoring.py $(FILE)
	$(BIN)/python benchmarks/shapes.py
	$(BIN)/python benchmarks/validation.py $(LARGER)
	$(BIN)/python benchmarks/tape.py
	$(BIN)/python benchmarks/history.py
	$(BIN)/python benchmarks/lifetime.py --only forecast
	$(BIN)/python benchmarks/economy.py
	$(BIN)/python benchmarks/scale.py $(FILE) $(LARGER)
	$(BIN)/python benchmarks/hundredfold.py

clean:
	rm -rf .venv demo-out build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# The tests will show a fault better than this step would, so it may fail.
.venv/compiled: .venv/installed-dev $(shell grep -rl --include='*.py' @kernel loan_analytics)
	-$(BIN)/python tests/compile_kernels.py
	touch $@

.venv/installed: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable .
	touch $@

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(INSTALL) --quiet --editable ".[$*]"
	touch $@
