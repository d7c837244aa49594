"""Requests to nodes, through Flower's grid. Each ends with an answer or with the reason why there is none."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from flwr.app import Message
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from mmtrain.plugins.flower.letters import Letter, OtherFormat

POLL_SECONDS = 0.5
_FAULTS = {
    ErrorCode.NODE_UNAVAILABLE: "it went offline",
    ErrorCode.CLIENT_APP_CRASHED: "its process died",
    ErrorCode.LOAD_CLIENT_APP_EXCEPTION: "it could not load the app: is mmtrain installed there?",
}


@dataclass
class Request:
    """A site that fails says so in its `answer`, and then `fault` is set too."""

    node: int
    deadline: float
    answer: Letter | None = None
    fault: str | None = None

    @property
    def done(self) -> bool:
        return self.answer is not None or self.fault is not None


class Post:
    def __init__(self, grid: Grid, timeout: float) -> None:
        self.grid = grid
        self.timeout = timeout
        self._open: dict[str, Request] = {}
        self._late = f"it did not answer within {timeout:g} s"

    def online(self) -> set[int]:
        return set(self.grid.get_node_ids())

    def send(self, nodes: Iterable[int], kind: str, letter: Letter, round: int | str = "") -> list[Request]:
        """One request for each node. It expires at the timeout, so a slow site is spared the stale ones."""
        requests = [Request(node, time.monotonic() + self.timeout) for node in nodes]
        if not requests:
            return []
        content = letter.pack()
        messages = [Message(content, r.node, kind, ttl=self.timeout, group_id=str(round)) for r in requests]
        ids = list(self.grid.push_messages(messages)) or [""] * len(requests)
        for message_id, request in zip(ids, requests, strict=True):
            if message_id:
                self._open[message_id] = request
            else:
                request.fault = "the SuperLink did not take the message for it"
        return requests

    def fetch(self) -> None:
        """Take in the replies that have come, and give up on those that are overdue."""
        for reply in self.grid.pull_messages(list(self._open)) if self._open else ():
            if request := self._open.pop(reply.metadata.reply_to_message_id, None):
                self._read(reply, request)
        for message_id, request in list(self._open.items()):
            if time.monotonic() > request.deadline:
                self._open.pop(message_id).fault = self._late

    def wait(self, until: Callable[[], bool], meanwhile: Callable[[], None]) -> None:
        """Poll until the condition holds, or for the length of the timeout."""
        deadline = time.monotonic() + self.timeout
        while True:
            last = time.monotonic() > deadline
            self.fetch()
            meanwhile()
            if last or until():
                return
            time.sleep(POLL_SECONDS)

    def _read(self, reply: Message, request: Request) -> None:
        if reply.has_error():
            expired = time.monotonic() > request.deadline - POLL_SECONDS
            reason = self._late if expired else f"Flower reports: {reply.error.reason}"
            request.fault = _FAULTS.get(reply.error.code, reason)
            return
        try:
            request.answer = Letter.unpack(reply.content)
            request.fault = request.answer.values.get("fault")
        except OtherFormat as error:
            request.fault = str(error)
