"""Each module here is a command, with `SUMMARY`, `add_flags(parser)` and `run(flags)`.

`WORKERS_IMPORT` names a module that its workers load ahead, or is None if it needs no cluster.
A command imports its job inside `run`, so that `--help` stays quick.
"""
