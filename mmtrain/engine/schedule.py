"""How long a run is and when it validates: the config's `train_cfg`."""

from collections.abc import Sequence

from mmtrain.errors import ConfigError
from mmtrain.limits import require_count


class Schedule:
    """A run's length and its validations, counted in epochs or in iterations (batches), as in mmengine."""

    def __init__(
        self,
        by_epoch: bool | None = None,
        max_epochs: int | None = None,
        max_iters: int | None = None,
        val_interval: int | None = None,
        val_begin: int = 1,
        dynamic_intervals: Sequence[tuple[int, int]] | None = None,
    ) -> None:
        self.by_epoch = max_iters is None if by_epoch is None else by_epoch
        lengths = {"max_epochs": max_epochs, "max_iters": max_iters}
        used, unused = list(lengths)[:: 1 if self.by_epoch else -1]
        if lengths[used] is None or lengths[unused] is not None:
            raise ConfigError("Give max_epochs (with by_epoch=True) or max_iters (with by_epoch=False), and not both.")
        self.length = require_count(used, lengths[used])
        default_interval = 1 if self.by_epoch else 1000
        self.val_interval = require_count("val_interval", default_interval if val_interval is None else val_interval)
        self.val_begin = require_count("val_begin", val_begin, least=0)
        self.dynamic_intervals = sorted(map(tuple, dynamic_intervals or ()))

    def steps(self, epoch_length: float) -> float:
        """The batches of the whole run. It is infinite for epochs of a loader with no length."""
        return self.length * epoch_length if self.by_epoch else self.length

    def validates_after(self, count: int) -> bool:
        """Whether a validation follows epoch or iteration number `count`. One always ends the run."""
        interval = self.val_interval
        for milestone, later_interval in self.dynamic_intervals:
            if count + 1 >= milestone:
                interval = later_interval
        return count >= self.val_begin and (count % interval == 0 or count == self.length)
