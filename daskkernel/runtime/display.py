"""Showing an object's facts in a notebook."""

from html import escape
from typing import TypeAlias

Facts: TypeAlias = dict[str, object]  # each is shown as text, unless it is None


class Described:
    def facts(self) -> Facts:
        """What a table of this object shows. Getting it computes nothing."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{cell('th', escape(name))}{cell('td', escape(str(fact)))}</tr>"
            for name, fact in self.facts().items()
            if fact is not None
        )
        caption = f"<caption>{type(self).__name__}</caption>"
        # Without the class, notebooks would typeset text between dollar signs.
        return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'
