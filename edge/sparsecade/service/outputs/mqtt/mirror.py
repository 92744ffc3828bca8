"""Which state messages a broker still lacks."""

from collections.abc import Hashable, Mapping

from sparsecade.service.outputs.mqtt.topics import ONLINE, Message

CLEAR = Message(b"")


class Mirror:
    """Only a topic's newest message waits in `unsent`, so that a slow broker gets no backlog of states."""

    def __init__(self) -> None:
        self.unsent: dict[str, Message] = {}
        self._groups: dict[Hashable, Mapping[str, Message]] = {}

    def update(self, group: Hashable, wanted: Mapping[str, Message]) -> None:
        """Replace a group of topics. Those that it no longer has are cleared."""
        earlier, self._groups[group] = self._groups.get(group, {}), wanted
        for topic, message in wanted.items():
            if earlier.get(topic) != message:
                self.send(topic, message)
        for topic in earlier:
            if topic not in wanted:
                self.clear_unless_wanted(topic)

    def send(self, topic: str, message: Message) -> None:
        if message.payload == ONLINE:  # it follows the states that it vouches for
            self.unsent.pop(topic, None)
        self.unsent[topic] = message

    def clear_unless_wanted(self, topic: str) -> None:
        if not any(topic in messages for messages in self._groups.values()):
            self.send(topic, CLEAR)

    def repeat(self, expiring_only: bool = False) -> None:
        """Send everything again, or all that the broker would otherwise let expire."""
        for messages in self._groups.values():
            for topic, message in messages.items():
                if message.expiry or not expiring_only:
                    self.send(topic, message)
