# Each target sets up what it needs in .venv, then runs.
# With PYTHON=/path/to/python it uses that environment as it is, and installs nothing.

VENV := .venv
RUN := $(or $(PYTHON),$(VENV)/bin/python)
needs = $(if $(PYTHON),,$(VENV)/installed-$(1))

.PHONY: bench test lint clean

bench: $(call needs,base)
	@$(RUN) -m tensorbench $(or $(ARGS),'contraction.*')

test: $(call needs,dev)
	$(RUN) -m pytest $(ARGS)

lint: $(call needs,dev)
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy

clean:
	rm -rf $(VENV) build *.egg-info

$(VENV)/created:
	@for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	    if $$python -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; \
	    then exec $$python -m venv $(VENV); fi; \
	done; \
	echo "tensorbench needs Python 3.11 or later with venv: apt install python3-venv, brew install python, or see python.org/downloads" >&2; \
	exit 1
	@touch $@

$(VENV)/installed-%: setup.cfg | $(VENV)/created
	@echo "Installing tensorbench in $(VENV)" >&2
	@$(RUN) -m pip install --quiet --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
