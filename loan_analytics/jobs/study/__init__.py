"""The main job. `recipe.py` reads top to bottom; the other modules hold its steps."""
