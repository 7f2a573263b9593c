#!/bin/sh
# Creates .venv with the interpreter given, or else with the first one found, preferring one that
# DGL has wheels for. Of those 3.12 comes last: there, `import dgl` must follow `import sgrl_dgl`.

if [ $# -eq 0 ]; then
    pyenv="${PYENV_ROOT:-$HOME/.pyenv}/versions"
    set -- python3.11 "$pyenv"/3.11*/bin/python python3.10 "$pyenv"/3.10*/bin/python \
        python3.12 "$pyenv"/3.12*/bin/python python3 python \
        python3.13 python3.14 "$pyenv"/3.1[3-9]*/bin/python
fi
# The first pass takes only a Python that DGL has wheels for, and the second any from 3.10 on.
for limit in "(3, 13)" "(4,)"; do
    usable="import ensurepip, sys; sys.exit(not (3, 10) <= sys.version_info < $limit)"
    for python in "$@"; do
        if "$python" -c "$usable" 2>/dev/null; then
            echo "Creating .venv with $("$python" --version)"
            exec "$python" -m venv .venv
        fi
    done
done
echo "sgrl_dgl needs Python 3.10 or later, and none with the venv module was found." >&2
echo "Install one (apt install python3-venv, brew install python@3.11 or pyenv install 3.11)," >&2
echo "or name yours: make PYTHON=/path/to/python" >&2
exit 1
