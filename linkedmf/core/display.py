"""How objects print, in a terminal and in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape

import pandas as pd


class Displayed(ABC):
    """An object that prints as a title, a table and notes."""

    @abstractmethod
    def _display(self) -> tuple[str, pd.DataFrame, Sequence[str]]: ...

    def __repr__(self) -> str:
        title, table, notes = self._display()
        return "\n".join([title, *([] if table.empty else [table.to_string()]), *notes])

    def _repr_html_(self) -> str:
        title, table, notes = self._display()
        lines = "".join(f"<p>{escape(note)}</p>" for note in notes)
        return f"<p><b>{escape(title)}</b></p>{'' if table.empty else table.to_html()}{lines}"
