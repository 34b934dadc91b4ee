"""Tables for the manual."""


def table(rows: list[dict[str, str]], text_columns: int = 1) -> str:
    """Each row maps headings to cells. Columns after the first few are aligned as numbers."""
    titles = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [titles, ["---" if i < text_columns else "---:" for i in range(len(titles))]]
    lines += [[row[title] for title in titles] for row in rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def figure(value: float | None) -> str:
    """Three significant digits, or more for a large number. A dash for no number."""
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}"
