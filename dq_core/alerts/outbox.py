"""Keeps a task's incidents and its unsent alerts in the history store.

An alert is stored before it is sent, in the transaction that records its news. So two runs that end together tell an
incident once, and an alert whose worker dies is sent by the next run.
"""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

from dq_core import limits
from dq_core.alerts.incidents import Incidents, News
from dq_core.alerts.wording import LATE, About, Message, message
from dq_core.history.alerts import change_alert_state
from dq_core.history.database import Database

# After this long, the run that took an alert is known to have died.
_TAKEN_SECONDS = 4 * limits.ALERT_SECONDS

FindNews = Callable[[Incidents], Sequence[News]]


@dataclass
class Alert:
    """A message on its way to one connection, which may hold several URLs."""

    message: Message
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    # The positions of the URLs that have it, so that one broken URL does not flood the others.
    delivered_to: list[int] = field(default_factory=list)
    is_delivered: bool = False
    is_late: bool = False
    # Until this Unix time, a run is sending it.
    taken_until: float = 0

    @property
    def body(self) -> str:
        return f"{LATE}\n{self.message.body}" if self.is_late else self.message.body


def new_alerts(incidents: Incidents, find_news: FindNews, about: About) -> list[Alert]:
    """Brings the incidents up to date. Returns one alert, or none if there is no news."""
    news = find_news(incidents)
    told = {id(each.incident) for each in news}
    still_failing = [each for each in incidents.open.values() if id(each) not in told]
    return [Alert(message(news, about, still_failing))] if news else []


class Outbox:
    """Keeps one task's incidents and unsent alerts for one connection.

    Its methods raise RuleError if the store cannot be used.
    """

    def __init__(self, store: Database, key: str) -> None:
        self._store, self._key = store, key

    def take(self, find_news: FindNews, about: About, now: float) -> list[Alert]:
        """Records a run, and returns what it must send, oldest first."""
        taken: list[Alert] = []

        def change(state: dict[str, Any]) -> dict[str, Any]:
            incidents, unsent = Incidents.from_json(state.get("incidents", {})), _unsent(state)
            for alert in unsent:
                alert.is_late = True
            unsent = [*unsent, *new_alerts(incidents, find_news, about)][-limits.UNSENT_ALERTS :]
            # Assigned anew, since a transaction may be run twice.
            taken[:] = [alert for alert in unsent if alert.taken_until <= now]
            for alert in taken:
                alert.taken_until = now + _TAKEN_SECONDS
            return {"incidents": incidents.to_json(), "unsent": list(map(asdict, unsent))}

        self._store.write(partial(change_alert_state, key=self._key, change=change))
        return taken

    def settle(self, tried: Sequence[Alert]) -> None:
        """Forgets the alerts that were delivered, and leaves the others for the next run."""
        by_id = {alert.id: alert for alert in tried}

        def change(state: dict[str, Any]) -> dict[str, Any]:
            alerts = (by_id.get(alert.id, alert) for alert in _unsent(state))
            left = [asdict(alert) | ({"taken_until": 0} if alert.id in by_id else {}) for alert in alerts]
            return state | {"unsent": [alert for alert in left if not alert["is_delivered"]]}

        if tried:
            self._store.write(partial(change_alert_state, key=self._key, change=change))


def _unsent(state: dict[str, Any]) -> list[Alert]:
    return [Alert(**each | {"message": Message(**each["message"])}) for each in state.get("unsent", ())]
