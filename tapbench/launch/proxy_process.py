"""The process that holds a launch's proxy, with the recorder and the UI as its children. See `background.py`."""

import contextlib
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

import msgspec
import psutil

from tapbench.certificates import check_certificates
from tapbench.child import write_line
from tapbench.config import Config, keys_of, load_config
from tapbench.endpoint import Endpoint
from tapbench.errors import TapbenchError, UsageError
from tapbench.launch.background import Listening, ProxyOrder, Refusal
from tapbench.output import commands
from tapbench.output.warning import warn
from tapbench.processes import ask_to_end, kill_all, tree_of
from tapbench.proxy.listen import is_loopback, listen, run, serve_until, stop_signal, url_of
from tapbench.record.process import recording
from tapbench.serve.proxy import ProxySettings, refuse_loop, run_relay
from tapbench.serve.ui import UiAddress, ui_child

_AGENT_GRACE_S = 3


def _serve(order: ProxyOrder, stop: threading.Event, announce: Callable[[Listening], None]) -> None:
    commands.file_options.update(order.file_options)
    options, config = order.options, load_config(order.config) if order.config else Config()
    upstreams = {name: Endpoint.parse(url) for name, url in order.upstreams.items()}
    check_certificates(order.upstreams.values())
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listen(options.host, options.port, "--port"))
        url, browse = url_of(listener), None
        refuse_loop(listener, upstreams)
        if upstreams:
            journal = stack.enter_context(recording(order.database, probe=options.probe))
            journal.keys.update(keys_of(config.targets.values()))
        else:
            from tapbench.proxy.playback import Playback
            from tapbench.proxy.playback_recording import Leniency

            leniency = Leniency([*map(re.compile, options.ignore)])
            playback = Playback(
                order.database,
                hosts=[options.host],
                max_body=options.max_body,
                log=warn,
                log_matches=False,
                leniency=leniency,
            )
        if options.ui:
            browse = stack.enter_context(
                ui_child(order.database, config, UiAddress(*options.ui), url, stop, wait=False, upstreams=upstreams)
            )
        announce(Listening(url, not is_loopback(listener), browse, journal.writer if upstreams else None))
        if upstreams:
            settings = ProxySettings(upstreams, options.host, max_body=options.max_body, record_all=options.record_all)
            run_relay(settings, journal, listener, stop)
        else:
            run(serve_until(playback, listener, stop))


def _outlive_launch(pipe: IO[bytes], folder: Path, stop: threading.Event) -> None:
    """Wait for the pipe to close. If `launch` was killed, its agent is still running and its files are still there."""
    try:
        with contextlib.suppress(psutil.Error):
            agents = [psutil.Process(int(line)) for line in pipe]
            for agent in agents:
                _end_agent(agent)
    finally:
        pipe.read()
        shutil.rmtree(folder, ignore_errors=True)
        stop.set()


def _end_agent(agent: psutil.Process) -> None:
    """End the agent and its tools. It is asked first, so that it can save its work and restore the terminal."""
    family = tree_of(agent)
    ask_to_end(family, _AGENT_GRACE_S)
    kill_all(family)


def _main() -> int:
    # Copies, which the children do not inherit, and whose locks Python does not wait for when it exits.
    orders, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if not (line := orders.readline()):
        return 0
    order = msgspec.convert(json.loads(line), ProxyOrder, dec_hook=lambda _, text: Path(text))

    def answer(message: Listening | Refusal) -> None:
        with contextlib.suppress(OSError), answers:
            write_line(answers, message)

    with stop_signal() as stop:
        threading.Thread(target=_outlive_launch, args=(orders, order.folder, stop), daemon=True).start()
        try:
            _serve(order, stop, answer)
        except TapbenchError as error:
            if answers.closed:
                warn(str(error))
            else:
                answer(Refusal(str(error), isinstance(error, UsageError)))
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(_main())
