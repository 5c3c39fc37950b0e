import os
import sys

# `python -m` puts the working folder first, where a user's numbers.py would stand in for Python's.
if sys.path[0] == os.getcwd() and not sys.flags.safe_path:
    _folder = sys.path.pop(0)
    if _folder == os.path.dirname(os.path.dirname(__file__)):  # a checkout, which workers need too
        _installed = (at for at, path in enumerate(sys.path) if path.endswith("-packages"))
        sys.path.insert(next(_installed, len(sys.path)), _folder)

from loan_analytics.cli import main

raise SystemExit(main())
