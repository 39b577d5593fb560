"""Writes the two nights of exports in data/. The same seed gives the same files."""

import csv
import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path

FIRST_DAY = date(2025, 3, 1)
NIGHTS = {"night1": date(2025, 3, 8), "night2": date(2025, 3, 9)}
TAX_RATES = {"CA": "0.0725", "NY": "0.0400", "OR": "0.0000", "TX": "0.0625"}
PRODUCTS = {
    101: ("Kettle", "kitchen", "34.90"),
    102: ("Teapot", "kitchen", "21.50"),
    103: ("Desk lamp", "office", "48.00"),
    104: ("Notebook", "office", "4.25"),
    105: ("Trowel", "garden", "12.75"),
}
ALIASES = {901: 101, 904: 104}
# It is on sale a day before the product list knows of it.
NEWCOMER = (106, ("Watering can", "garden", "18.40"))


def write(file: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as out:
        csv.writer(out, lineterminator="\n").writerows([header.split(), *rows])


def export(folder: Path, today: date, is_first: bool) -> None:
    chance = random.Random(2010)
    on_sale = PRODUCTS | dict([NEWCOMER])
    orders, items = [], []
    for order in range(1, 81):
        ordered = FIRST_DAY + timedelta(order // 10)
        state = chance.choice([*TAX_RATES, None, None])
        address = None if chance.random() < 0.1 else f"{chance.randint(1, 99)} Market Street"
        cancelled = chance.random() < 0.08
        numbers = chance.sample([*on_sale, *ALIASES], chance.randint(1, 3))
        lines = [
            (n, chance.randint(1, 4), ordered + timedelta(chance.randint(0, 3))) for n in numbers
        ]
        if ordered >= today:
            continue
        last = max(shipped for _, _, shipped in lines)
        status = "cancelled" if cancelled else "completed" if last < today else "open"
        completed = last if status == "completed" else None
        orders.append(
            (order, status, address, state, "USD" if state else "EUR", ordered, completed)
        )
        for line, (number, quantity, shipped) in enumerate(lines, 1):
            price = on_sale[ALIASES.get(number, number)][2]
            has_left = shipped < today and not cancelled
            items.append((order, line, number, quantity, price, shipped if has_left else None))

    products = PRODUCTS if is_first else on_sale | {103: ("Desk lamp", "lighting", "48.00")}
    days = [FIRST_DAY + timedelta(n) for n in range(31)]
    rates = [(day, "EUR", f"{1.08 + day.day % 5 / 400:.4f}") for day in days if day < today]
    write(
        folder / "orders.csv",
        "order_id status ship_address state currency ordered_on completed_on",
        orders,
    )
    write(
        folder / "line_items.csv",
        "order_id line_no product_no quantity unit_price shipped_on",
        items,
    )
    write(
        folder / "product.csv",
        "product_no name category",
        [(n, *p[:2]) for n, p in products.items()],
    )
    write(folder / "aliases.csv", "alias_no product_no", ALIASES.items())
    write(folder / "sales_tax.csv", "state tax_rate", TAX_RATES.items())
    write(folder / "rates.csv", "day currency rate", rates)
    write(folder / "calendar.csv", "day weekday", [(day, day.isoweekday()) for day in days])


if __name__ == "__main__":
    for night, (name, today) in enumerate(NIGHTS.items()):
        export(Path(__file__).parent / "data" / name, today, night == 0)
