"""Answers tool calls from a scenario's data.

Make one simulator for each conversation: it starts from the scenario's state and never changes the scenario.
Whatever a model sends, the answer is a string; a failure starts with "Error:" or is a shell's own message.
"""

import copy
from collections import Counter
from collections.abc import Mapping

from tapbench.bench import tables
from tapbench.bench.filetools import FILE_TOOLS
from tapbench.bench.matching import fields_match, to_text
from tapbench.bench.scenario import Scenario
from tapbench.bench.schemas import BadArguments, checked_arguments
from tapbench.bench.workspace import ToolError, Workspace
from tapbench.wire.model import Json, ToolCall


class Simulator:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self._tables = copy.deepcopy(scenario.tables)
        self._workspace = Workspace(scenario.files, scenario.locked)
        self._uses: Counter[tuple[str, int]] = Counter()

    def answer(self, call: ToolCall) -> str:
        tool = next((tool for tool in self.scenario.tools if tool.name == call.name), None)
        if tool is None:
            offered = ", ".join(tool.name for tool in self.scenario.tools) or "none"
            return f"Error: there is no tool named {call.name or ''!r}. The tools are: {offered}."
        try:
            result = self._result(tool.name, checked_arguments(call, tool))
        except (BadArguments, ToolError) as error:
            return f"Error: {error}"
        return to_text(result)

    def changed_files(self) -> dict[str, str | None]:
        """Return the text of each file that differs from the scenario's, or None for one that is gone."""
        before, after = self.scenario.files, self._workspace.files
        return {path: after.get(path) for path in (*before, *after) if before.get(path) != after.get(path)}

    def _result(self, name: str, arguments: Mapping[str, Json]) -> Json:
        behaviour = self.scenario.behaviours.get(name)
        for position, rule in enumerate(behaviour.results if behaviour else ()):
            if self._uses[name, position] != rule.get("times") and fields_match(rule.get("when", {}), arguments):
                self._uses[name, position] += 1
                return tables.apply(rule, arguments, self._tables) if rule.keys() & tables.ACTIONS else rule["result"]
        if behaviour and behaviour.simulate:
            return FILE_TOOLS[behaviour.simulate].run(self._workspace, arguments)
        raise ToolError("nothing was found for these arguments")
