"""Coverage-guided fuzzing with atheris, as `make fuzz` runs it.

    python -m tests.fuzz wire|journal|importers FOLDER [libFuzzer's flags, such as -max_total_time=60]

FOLDER keeps the corpus. The first input that fails at each line of code is saved there as NAME-crash-*, and the search
goes on. Give such a file in place of the flags to run it alone.
Each module has `harness(folder)`, which yields a function that checks one input, and the inputs to start from.
"""

import importlib
import shutil
import sys
import traceback
from pathlib import Path

import atheris

name, kept, *flags = sys.argv[1:]
corpus, scratch = Path(kept, name), Path(kept, f"{name}-scratch")
shutil.rmtree(scratch, ignore_errors=True)  # libFuzzer ends the process without any clean-up
for folder in (corpus, scratch):
    folder.mkdir(parents=True, exist_ok=True)
with atheris.instrument_imports(include=["tapbench"]):
    module = importlib.import_module(f"tests.fuzz.{name}")
failed_at = set()


def check_and_go_on(data):
    try:
        check(data)
    except Exception as error:  # noqa: BLE001  it is printed, and its input is saved
        frames = traceback.extract_tb(error.__traceback__)
        if (place := f"{Path(frames[-1].filename).stem}-{frames[-1].lineno}") not in failed_at:
            failed_at.add(place)
            Path(f"{corpus}-crash-{place}").write_bytes(data)
            traceback.print_exc()


with module.harness(scratch) as (check, seeds):
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed)
    inputs = [] if any(not flag.startswith("-") for flag in flags) else [str(corpus)]
    own_flags = [f"-artifact_prefix={corpus}-", "-timeout=20", "-print_final_stats=1", "-verbosity=0"]
    atheris.Setup([name, *own_flags, *flags, *inputs], check_and_go_on)
    atheris.Fuzz()
