"""The models. `kinds.py` lists them, and `fitted.py` is how jobs see one."""
