PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin

.PHONY: demo test test-oldest lint bench install

# Train, build INT8 and classify: on drawn birds, or with DATA=folder on your own photos. Everything lands in demo/.
demo: $(VENV)/has-train install
	mkdir -p demo
ifdef DATA
	"$(BIN)/mdcm-edge" train "$(DATA)" --model demo/model
else
	"$(BIN)/python" -I -m mdcm_edge.training.data.drawn demo/birds
	"$(BIN)/mdcm-edge" train demo/birds --model demo/model
endif
	"$(BIN)/mdcm-edge" build-engine --int8 --model demo/model
	"$(BIN)/mdcm-edge" classify "$(or $(DATA),demo/birds/test)" --model demo/model --results demo/results

test: $(VENV)/has-test install
	"$(BIN)/pytest"

# JetPack 6 has Python 3.10, for which ONNX Runtime ends at 1.23.
test-oldest: $(VENV)/has-test install
	"$(BIN)/pip" install --quiet --upgrade --no-deps --target build/oldest "onnxruntime==1.23.*"
	PYTHONPATH="$(abspath build/oldest)" "$(BIN)/pytest" tests/test_calib.py tests/test_engines.py

# mypy and the import rule read the installed tree, where training/, calib/ and deploy/ lie inside mdcm_edge.
lint: $(VENV)/has-test $(VENV)/has-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	rm -rf build/lib build/tree
	"$(BIN)/pip" install --quiet --no-deps --target build/tree .
	cd build/tree && "$(BIN)/mypy" --config-file ../../pyproject.toml --cache-dir ../mypy -p mdcm_edge
	cd build/tree && "$(BIN)/lint-imports" ../../pyproject.toml --no-cache --no-logo

# Times against peers, as ratios in one run: make bench DATA=path/to/cub
bench: $(VENV)/has-train $(VENV)/has-bench install
	"$(BIN)/python" benchmarks/run.py "$(or $(DATA),$(error Give a data set with a test part: make bench DATA=folder))"

# The package as users get it, so that a file left out of the wheel fails here.
install: | $(VENV)/bin/pip
	rm -rf build/lib
	"$(BIN)/pip" install --quiet --no-deps --force-reinstall .

$(VENV)/has-%: pyproject.toml | $(VENV)/bin/pip
	"$(BIN)/pip" install --quiet ".[$*]"
	touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)
	"$(BIN)/python" -m pip install --quiet --upgrade pip
