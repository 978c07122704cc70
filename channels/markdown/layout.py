"""From Markdown to runs: where blocks, bullets and blank lines go."""

import string
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from markdown_it.token import Token

from channels.markdown import dialect
from channels.markdown.inline import inline_runs
from channels.markdown.runs import QUOTE, Mark, Run, is_blank, merged, text_of
from channels.markdown.tables import table_runs
from sessions.envelope import well_formed

MAX_LANGUAGE_LENGTH = 32
_LANGUAGE_CHARACTERS = frozenset(string.ascii_letters + string.digits + "+#-_.")
_INDENT = "  "
_RULE = "———"


def parse(markdown: str) -> list[Run]:
    """Markdown as runs. A text whose marks would leave nothing to see is shown as written."""
    markdown = well_formed(markdown)
    runs = _Page().lay_out(iter(dialect.tokens(markdown)))
    return merged([Run(markdown)]) if is_blank(text_of(runs)) else runs


@dataclass
class _List:
    started: bool = False
    written_number: str = ""
    number: int = 0

    def next_bullet(self, written_number: str) -> str:
        self.started = True
        if not written_number:
            return "• "
        # "1. 1. 1." asks to be counted; any other number is meant as written.
        repeated = written_number == self.written_number
        self.number = self.number + 1 if repeated else int(written_number)
        self.written_number = written_number
        return f"{self.number}. "


class _Page:
    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._lists: list[_List] = []
        self._quote_depth = 0
        self._in_written_quote = False
        """Whether the open quote has text yet, so that the next gap lies inside it."""
        self._after_bullet = False

    def lay_out(self, tokens: Iterator[Token]) -> list[Run]:
        for token in tokens:
            match token.type:
                case "paragraph_open" | "heading_open":
                    heading = token.type == "heading_open"
                    runs = inline_runs(next(tokens).children or (), bold=heading)
                    self._block(runs, tight=token.hidden, indent=len(self._lists))
                case "fence" | "code_block":
                    self._block([code_run(token)], tight=bool(self._lists))
                case "table_open":
                    self._block(table_runs(_rows(tokens), token.meta["flush_right"]))
                case "hr":
                    self._block([Run(_RULE)])
                case "blockquote_open" | "blockquote_close":
                    self._quote_depth += token.nesting
                    self._in_written_quote &= self._quote_depth > 0
                case "bullet_list_open" | "ordered_list_open":
                    self._lists.append(_List())
                case "bullet_list_close" | "ordered_list_close":
                    self._lists.pop()
                case "list_item_open":
                    self._item(token)
                case "list_item_close":
                    self._after_bullet = False
        return merged(self._runs)

    def _item(self, token: Token) -> None:
        innermost = self._lists[-1]
        tight = len(self._lists) > 1 or innermost.started
        self._block([Run(innermost.next_bullet(token.info))], tight, len(self._lists) - 1)
        self._after_bullet = True

    def _block(self, runs: Iterable[Run], tight: bool = False, indent: int = 0) -> None:
        quote = (QUOTE,) if self._quote_depth else ()
        if self._runs and not self._after_bullet:
            self._runs.append(Run("\n" if tight else "\n\n", quote * self._in_written_quote))
            self._runs.append(Run(_INDENT * indent, quote))
        self._runs += [Run(text, quote + marks) for text, marks in runs]
        self._in_written_quote = bool(quote)
        self._after_bullet = False


def code_run(token: Token) -> Run:
    info, body = token.info.strip(), token.content.rstrip("\n")
    is_language = len(info) <= MAX_LANGUAGE_LENGTH and _LANGUAGE_CHARACTERS.issuperset(info)
    if is_language and not is_blank(body):
        return Run(body, (Mark("block", info),))
    # Whatever else follows the fence may be a file name or the code's first line.
    return Run(f"{info}\n{body}".strip("\n"), (Mark("block"),))


def _rows(tokens: Iterator[Token]) -> list[list[list[Run]]]:
    rows: list[list[list[Run]]] = []
    while (token := next(tokens)).type != "table_close":
        if token.type == "row":
            rows.append([])
        else:
            rows[-1].append(inline_runs(token.children or (), bold=len(rows) == 1))
    return rows
