"""Follow a Dagster run that goes on in other processes."""

from dataclasses import dataclass, field

import dagster as dg


@dataclass
class RunLog:
    instance: dg.DagsterInstance
    run_id: str
    events: list[dg.DagsterEvent] = field(default_factory=list)
    """Dagster's own, as far as they have been read."""
    _cursor: str | None = None

    def new_messages(self) -> list[str]:
        """What the steps have logged since the last call."""
        found = self.instance.get_records_for_run(self.run_id, self._cursor)
        self._cursor = found.cursor
        entries = [record.event_log_entry for record in found.records]
        self.events += [entry.dagster_event for entry in entries if entry.dagster_event]
        return [entry.user_message for entry in entries if not entry.dagster_event]
