PYTHON ?= python$(shell cat .python-version)
TRITON_PYTHON ?= python3.11
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
export ORT_DISABLE_TELEMETRY := 1

# For `make starter` and `make unseen`.
DATA ?= $(error name a manifest: make $(MAKECMDGOALS) DATA=manifest.csv NOT_FRONTAL=folder)
NOT_FRONTAL ?= $(error name a folder of pictures that are no frontal chest: NOT_FRONTAL=folder)
RUNS ?= runs
REPOSITORY ?= $(RUNS)/repository
UNSEEN ?= hannover,montgomery,shenzhen
SCALE ?= --quick
TRAIN = $(BIN)/lungate train --data "$(DATA)" $(SETTINGS)
CLASSIFIERS := opacity classifier
RANDGANS := randgan-normal randgan-pneumonia

.PHONY: demo test unit lint stubs starter unseen benchmark

demo: .venv/.base
	$(BIN)/python docs/demo.py

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

unit: .venv/.dev
	$(BIN)/pytest tests/unit

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos

stubs: .venv/.dev
	$(BIN)/python -m grpc_tools.protoc -I protos --python_out=core --grpc_python_out=core --mypy_out=core \
		protos/lungate/v1/screening.proto

# A finished run is kept and an interrupted one resumes, so both of these can be run again.
starter: .venv/.dev
	$(TRAIN) segmenter $(SCALE) --not-frontal "$(NOT_FRONTAL)" --out $(RUNS)/segmenter
	$(TRAIN) opacity $(SCALE) --out $(RUNS)/teacher
	$(TRAIN) opacity $(SCALE) --out $(RUNS)/opacity --init $(RUNS)/teacher \
		--teacher $(RUNS)/teacher --set steps=2000 --set learning_rate=4e-4 --set model.marks=0.18
	$(TRAIN) classifier $(SCALE) --out $(RUNS)/classifier
	for recipe in $(RANDGANS); do \
		$(TRAIN) $$recipe --quick --out $(RUNS)/$$recipe || exit; done
	test -d $(REPOSITORY) || $(BIN)/lungate export $(addprefix $(RUNS)/,segmenter $(CLASSIFIERS) $(RANDGANS)) \
		--data "$(DATA)" --sensitivity 0.92 --repository $(REPOSITORY) --name starter-2
	for recipe in $(CLASSIFIERS); do \
		cp $(RUNS)/$$recipe/model.safetensors $(REPOSITORY)/$$recipe.safetensors || exit; done

# The same without some sources, and then measured on those.
unseen: .venv/.dev
	$(MAKE) starter RUNS=$(RUNS)/unseen REPOSITORY=$(RUNS)/unseen/repository SETTINGS="--set without_sources=$(UNSEEN)"
	$(BIN)/lungate evaluate --repository $(RUNS)/unseen/repository --data "$(DATA)" --unseen $(UNSEEN)

benchmark: .venv/.dev .tools/triton/.done
	$(BIN)/pip install --quiet -r benchmarks/requirements.txt
	$(BIN)/python -m benchmarks.serving $(if $(FILMS),--films "$(FILMS)")

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e . pydicom-data
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e '.[dev]'
	touch $@

# A real Triton for tests, on Linux and x86-64. Its Python backend gives empty outputs under NumPy 2,
# and so needs an older Python than Lungate does.
.tools/triton/.done: | $(BIN)/python
	$(BIN)/pip install --quiet --upgrade --no-deps --target $(@D) nvidia-pytriton==0.7.0
	$(TRITON_PYTHON) -m venv $(@D)/venv
	$(@D)/venv/bin/pip install --quiet 'numpy<2' onnxruntime
	touch $@
