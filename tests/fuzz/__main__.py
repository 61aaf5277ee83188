"""Coverage-guided fuzzing with atheris, as `make fuzz` runs it.

    python -m tests.fuzz wire|journal|importers FOLDER [libFuzzer's flags, such as -max_total_time=60]

FOLDER keeps the corpus, and each input that broke a promise. Give such a file as a flag to run it alone.
Each module has `harness(folder)`, which yields a function that checks one input, and the inputs to start from.
"""

import importlib
import shutil
import sys
from pathlib import Path

import atheris

name, kept, *flags = sys.argv[1:]
corpus, scratch = Path(kept, name), Path(kept, f"{name}-scratch")
shutil.rmtree(scratch, ignore_errors=True)  # libFuzzer ends the process without any clean-up
for folder in (corpus, scratch):
    folder.mkdir(parents=True, exist_ok=True)
with atheris.instrument_imports(include=["tapbench"]):
    module = importlib.import_module(f"tests.fuzz.{name}")
with module.harness(scratch) as (check, seeds):
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    atheris.Setup([name, f"-artifact_prefix={corpus}-", "-timeout=20", "-print_final_stats=1", *flags, *inputs], check)
    atheris.Fuzz()
