"""One package for each command, all of one shape.

`options.py` describes the options, and imports nothing slow. In `recipe.py`, one function opens the
files, which needs no cluster, and another does the job and returns a result. A result displays, and
has `save`.
"""
