"""How long a worker pauses before it dials again."""

import random

_FIRST_DELAY = 0.05
# Short, because a worker must find a restarted server within the grace period.
_LONGEST_DELAY = 1.0
# After a cut, the server is known to be there and counting, so the pause may take more of the grace period.
_PAUSES_PER_GRACE = 3
# A stream that ends sooner was cut.
_STEADY_SECONDS = 30.0
# Fewer in a row may be servers that restart in turn.
_CUTS_WORTH_A_WARNING = 3
_MOST_DOUBLINGS = 16


class Backoff:
    def __init__(self) -> None:
        self._delay = 0.0
        self.cuts = 0
        """How many streams in a row were cut."""

    def pause(self) -> float:
        """The seconds before the next try."""
        pause = self._delay * random.uniform(0.5, 1)
        self._delay = min(max(self._delay * 2, _FIRST_DELAY), _LONGEST_DELAY)
        return pause

    def stream_ended(self, lasted: float, grace: float) -> None:
        self.cuts = self.cuts + 1 if lasted < _STEADY_SECONDS else 0
        doubled = _FIRST_DELAY * 2 ** min(self.cuts - 1, _MOST_DOUBLINGS)
        self._delay = max(min(doubled, grace / _PAUSES_PER_GRACE, _STEADY_SECONDS), _FIRST_DELAY)

    def keeps_being_cut(self) -> bool:
        return self.cuts >= _CUTS_WORTH_A_WARNING
