"""Follow a Dagster run that goes on in other processes."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import dagster as dg

from winnowrec.data_lake.errors import InputError
from winnowrec.models.errors import ModelError

_OF_AN_EMPTY_PLAN = "Emitting implicit Nothing"  # Dagster's words
_MENDABLE = {kind.__name__: kind for kind in (InputError, ModelError)}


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
        messages = (entry.user_message for entry in entries if not entry.dagster_event)
        return [message for message in messages if not message.startswith(_OF_AN_EMPTY_PLAN)]


def failure_in(events: Iterable[dg.DagsterEvent]) -> Exception | None:
    """The first cause that a user can mend, as it was raised; else the deepest of any kind."""
    deepest = None
    for event in events:
        cause = getattr(event.event_specific_data, "error", None)
        while cause:
            if cause.cls_name in _MENDABLE:
                return _MENDABLE[cause.cls_name](cause.message.partition(": ")[2].strip())
            deepest, cause = RuntimeError(cause.message.strip()), cause.cause
    return deepest
