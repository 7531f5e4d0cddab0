"""A result as HTML, which is how a notebook shows it."""

import base64
from collections.abc import Sequence
from html import escape


def as_html(summary: str, lines: Sequence[str], overlay: bytes | None) -> str:
    picture = ""
    if overlay:
        source = f"data:image/png;base64,{base64.b64encode(overlay).decode()}"
        picture = f'<img src="{source}" style="max-width:min(100%,420px)" alt="The film, with its lungs outlined">'
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    words = f'<div style="flex:1 1 20em"><p><strong>{escape(summary)}</strong></p><ul>{items}</ul></div>'
    return f'<div style="display:flex;flex-wrap:wrap;gap:1em;align-items:flex-start">{picture}{words}</div>'
