"""The examples that have RUN lines are tests too."""

from pathlib import Path

config, lit_config = globals()["config"], globals()["lit_config"]  # lit provides them
here = Path(__file__).resolve().parent

lit_config.load_config(config, str(here.parent / "test" / "lit" / "lit.cfg.py"))
config.name = "examples"
config.test_source_root = str(here)
config.test_exec_root = str(here.parent / "build" / "lit-examples")
config.excludes = [
    path.name for path in here.iterdir() if path.is_file() and b"RUN:" not in path.read_bytes()
]
