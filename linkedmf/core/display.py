"""How objects print, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

import pandas as pd


class Displayed(ABC):
    """An object that prints as a title, a table, and then notes or further tables."""

    @abstractmethod
    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str | pd.DataFrame]]: ...

    def __repr__(self) -> str:
        title, table, notes = self._display()
        parts = [title, *([] if table.empty else [table]), *notes]
        return "\n".join(part if isinstance(part, str) else part.to_string() for part in parts)

    def _repr_html_(self) -> str:
        title, table, notes = self._display()
        parts = [*([] if table.empty else [table]), *notes]
        html = (f"<p>{escape(p)}</p>" if isinstance(p, str) else p.to_html() for p in parts)
        return f"<p><b>{escape(title)}</b></p>{''.join(html)}"
