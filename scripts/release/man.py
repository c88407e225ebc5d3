"""From the manual's Markdown to a man page: headings, paragraphs, lists, tables and fenced code."""

from __future__ import annotations

import itertools
import re

INLINE = re.compile(
    r"(?P<ticks>`+)(?P<code>.+?)(?P=ticks)"
    r"|\*\*(?P<bold>.+?)\*\*"
    r"|(?<![\w*])\*(?P<italic>\w[^*]*)\*(?![\w*])"
    r"|!?\[(?P<label>[^\]]*)\]\((?P<target>[^)]*)\)"
    r"|\\(?P<escaped>[^\w\s])"
)
ITEM = re.compile(r"(-|\*|\d+\.) +(.*)")
# Some groffs make typographic signs of these, which a shell would not read back.
LITERAL = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "^": r"\(ha", "~": r"\(ti", '"': r"\(dq"}


def literal(text: str) -> str:
    return "".join(LITERAL.get(c, c if c.isascii() else rf"\[u{ord(c):04X}]") for c in text)


def inline(text: str, font: str = "R") -> str:
    parts, done = [], 0
    for found in INLINE.finditer(text):
        if found["code"]:
            part = rf"\fB{literal(found['code'].strip())}\f{font}"
        elif found["bold"] or found["italic"]:
            own = "B" if found["bold"] else "I"
            part = rf"\f{own}{inline(found['bold'] or found['italic'], own)}\f{font}"
        elif found["escaped"]:
            part = literal(found["escaped"])
        else:
            address = f" <{literal(found['target'])}>" if "://" in found["target"] else ""
            part = inline(found["label"], font) + address
        parts += [literal(text[done : found.start()]), part]
        done = found.end()
    return "".join(parts) + literal(text[done:])


def as_text(line: str) -> str:
    """A line that starts with a dot would be a request."""
    return rf"\&{line}" if line.startswith(".") else line


def table(rows: list[str]) -> list[str]:
    """A tagged paragraph for each row, since a terminal is too narrow for columns of prose."""
    cells = [[cell.strip().replace(r"\|", "|") for cell in re.split(r"(?<!\\)\|", row.strip())[1:-1]] for row in rows]
    heading, lines = cells[0], []
    for tag, *rest in cells[2:]:
        said = [f"{name}: {cell}" if name and len(rest) > 1 else cell for name, cell in zip(heading[1:], rest) if cell]
        lines += [".TP", as_text(inline(tag)) or r"\&", "\n.br\n".join(as_text(inline(cell)) for cell in said)]
    return [line for line in lines if line]


def body(lines: list[str]) -> list[str]:
    page: list[str] = []
    at = 0
    while at < len(lines):
        line, rest = lines[at].strip(), lines[at + 1 :]
        paragraph = [] if not page or page[-1].startswith((".SH", ".SS")) else [".PP"]
        more: list[str] = []
        if line.startswith("```"):
            indent = lines[at].index("`")
            more = list(itertools.takewhile(lambda it: it.strip() != "```", rest))
            page += [*paragraph, ".RS 4", ".nf", *(as_text(literal(it[indent:])) for it in more), ".fi", ".RE"]
            at += 1
        elif line.startswith("|"):
            more = list(itertools.takewhile(lambda it: it.strip().startswith("|"), rest))
            page += table([line, *more])
        elif re.match("#+ ", line):
            marks, title = line.split(" ", 1)
            page.append(f'.SH "{inline(title.upper(), "B")}"' if marks == "##" else f'.SS "{inline(title, "B")}"')
        elif line and not line.startswith("<!--"):
            more = list(itertools.takewhile(lambda it: not re.match(r"\s*($|```|\||#+ |[-*] |\d+\. )", it), rest))
            text = " ".join([line, *map(str.strip, more)])
            item = ITEM.fullmatch(text)
            if item:
                paragraph, text = [r".IP \(bu 3" if len(item[1]) == 1 else f".IP {item[1]} 4"], item[2]
            page += [*paragraph, as_text(inline(text))]
        at += 1 + len(more)
    return page


def render(markdown: str, name: str, section: int, version: str, date: str) -> str:
    """A page that has no NAME section gets one from its title."""
    title, *lines = markdown.strip().splitlines()
    if "## NAME" not in lines:
        first = next((line for line in lines if line.strip()), "")
        opening = [] if first.startswith("## ") else ["## DESCRIPTION"]
        lines = ["## NAME", f"{name} - {title.lstrip('# ')}", *opening, *lines]
    head = [f'.TH "{literal(name.upper())}" {section} {date} "shardyard {version}" "shardyard manual"', ".nh", ".ad l"]
    return "\n".join(head + body(lines)) + "\n"
