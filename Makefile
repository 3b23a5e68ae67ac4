# Each target sets up what it needs in .venv. Choose the Python with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := .venv/bin
BUILD_INPUTS := setup.cfg setup.py $(wildcard chainerlite/_kernels/csrc/*)
# Each worker collects every test, so more than a few gain little.
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow docs tox clean

demo: .venv/.examples
	$(BIN)/python examples/train_digits.py

test: MARKS := not (slow or chainer or cuda or null or gpu or hub or nnabla or torch)
test-slow: MARKS := slow
test test-slow: .venv/.test
	$(PYTEST) -m '$(MARKS)'
	CHAINERLITE_KERNELS=numpy $(PYTEST) -m 'kernels and $(MARKS)'

docs: .venv/.tox
	$(BIN)/python -m tox run -e docs

tox: .venv/.tox
	$(BIN)/python -m tox

clean:
	rm -rf .venv .tox build *.egg-info chainerlite/_kernels/*.so

.venv/.created:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.examples .venv/.test: .venv/.%: .venv/.created $(BUILD_INPUTS)
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

.venv/.tox: .venv/.created
	$(BIN)/python -m pip install --quiet 'tox>=4'
	@touch $@
