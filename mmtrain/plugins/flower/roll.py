"""Which node is which client, and whether it fits the others. Nodes may come and go at any time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mmtrain.console import logger
from mmtrain.errors import UserError
from mmtrain.plugins.flower.letters import GREET, Letter, shapes_of
from mmtrain.plugins.flower.post import Post, Request


@dataclass
class Site:
    """A node that has answered the greeting. With a `fault`, it takes no part."""

    node: int
    client: int
    greeting: Letter
    fault: str | None

    @property
    def name(self) -> str:
        return self.greeting.values["name"]

    @property
    def data(self) -> dict[str, Any]:
        """What must be the same at every site."""
        sums = shapes_of(self.greeting.tensors["statistics"])
        return {**self.greeting.values["data_info"], "target statistics' shapes": sums}

    def __str__(self) -> str:
        return site_title(self.client, self.name)


class Roll:
    """Greets each node that appears, and forgets each that goes offline.

    Attributes:
        data: What the sites' data has in common, once they have gathered.
    """

    def __init__(self, post: Post, greeting: Letter, count: int, shapes: dict[str, list[int]]) -> None:
        self.post = post
        self.data: dict[str, Any] | None = None
        self._greeting, self._count, self._shapes = greeting, count, shapes
        self._model_site = ""
        self._greeted: dict[int, Request] = {}
        self._sites: dict[int, Site | None] = {}
        self._said: set[str] = set()

    def gather(self, clients: list[int]) -> None:
        """Wait for the clients' sites at the start. One that does not fit stops the run before it begins."""
        self.post.wait(lambda: self._gathered(clients), self.refresh)
        sites = sorted(self._answered(), key=lambda site: site.client)
        if sound := [site for site in sites if site.fault is None]:
            kinds = [site.data for site in sound]
            model = max(sound, key=lambda site: kinds.count(site.data))
            self.data, self._model_site = model.data, str(model)
        for site in sound:
            first = next(other for other in sound if other.client == site.client)
            twin = None if first is site else f"{first} has the same client number in its node config"
            site.fault = twin or self._other_data(site)
        if refused := [f"Refused {site}: {site.fault}." for site in sites if site.fault]:
            raise UserError("\n".join(refused))

    def refresh(self) -> None:
        online = self.post.online()
        for node in self._greeted.keys() - online:
            self._forget(node)
        for request in self.post.send(online - self._greeted.keys(), GREET, self._greeting):
            self._greeted[request.node] = request
        for node, request in self._greeted.items():
            if request.done and node not in self._sites:
                self._sites[node] = self._admit(request)

    def reconsider(self) -> None:
        """Have the nodes that were turned away greeted again, since they may have been mended."""
        for node, site in list(self._sites.items()):
            if site is None or site.fault:
                self._forget(node)

    def site_of(self, client: int) -> Site | None:
        return next((site for site in self._answered() if site.client == client and not site.fault), None)

    def demote(self, site: Site) -> None:
        """Prefer any other node of the same client. Flower lists a killed node as online for a minute."""
        if site.node in self._sites:
            self._sites[site.node] = self._sites.pop(site.node)

    def _gathered(self, clients: list[int]) -> bool:
        """Whether all are there, or it is known that a site must be refused and no answer is on its way."""
        numbers = [site.client for site in self._answered()]
        doomed = len(set(numbers)) < len(numbers) or any(site.fault for site in self._answered())
        return set(numbers) >= set(clients) or (doomed and len(self._sites) == len(self._greeted))

    def _answered(self) -> Iterable[Site]:
        return filter(None, self._sites.values())

    def _forget(self, node: int) -> None:
        del self._greeted[node]
        self._sites.pop(node, None)

    def _admit(self, request: Request) -> Site | None:
        if request.answer is None or request.answer.values["client"] is None:
            self._warn_once(f"Node {request.node} takes no part: {request.fault}.")
            return None
        values = request.answer.values
        site = Site(request.node, values["client"], request.answer, request.fault)
        if site.client >= self._count:
            site.fault = f"the config's clients are numbered from 0 to {self._count - 1}"
        site.fault = site.fault or other_shapes(values["shapes"], self._shapes) or self._other_data(site)
        if site.fault is None:
            logger.info(f"Joined by {site}, with {values['size']:,} training samples")
        elif self.data is not None:
            self._warn_once(f"Refused {site}: {site.fault}.")
        return site

    def _other_data(self, site: Site) -> str | None:
        for key in {**site.data, **self.data} if self.data is not None else ():
            theirs, ours = site.data.get(key), (self.data or {}).get(key)
            if theirs != ours:
                return f"its {key} are {theirs}, but those of {self._model_site} are {ours}"
        return None

    def _warn_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            logger.warning(message)


def site_title(client: int, name: str) -> str:
    return f"site {client}" if name == str(client) else f"site {name!r} (client {client})"


def other_shapes(theirs: Mapping[str, list[int]], ours: Mapping[str, list[int]]) -> str | None:
    """The first difference between a site's model and the server's."""
    for name in {**ours, **theirs}:
        if theirs.get(name) != ours.get(name):
            there, here = (tuple(side[name]) if name in side else "absent" for side in (theirs, ours))
            return f"its model has another shape: {name} is {there} there, and {here} on the server"
    return None
