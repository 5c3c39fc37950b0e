"""Each module here is a command, with `SUMMARY`, `add_flags(parser)` and `run(flags)`.

`WORKERS_IMPORT` names a module that its workers load ahead, or is None if it needs no cluster.
`run` returns the text to print, and imports its job only then, so that `--help` stays quick.
"""
