"""A worker for the pipeline in checkout.yaml, beside this file.

    python sdk/python/examples/shop_worker.py http://127.0.0.1:8470

It takes its token, if the server needs one, from WEIR_TOKEN.
"""

import asyncio
import logging
import sys
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

import weir

CARD_LIMIT = 1_000_000
APPROVAL_LIMIT = 100_000


@dataclass
class Item:
    cents: int
    quantity: int = 1


@dataclass
class Receipt:
    reference: str
    amount: str


@weir.component("shop/Total")
def total(items: list[Item]) -> dict[str, int]:
    """Adds up an order."""
    return {"cents": sum(item.cents * item.quantity for item in items)}


@weir.component("shop/Charge", timeout=30)
async def charge(
    context: weir.Context,
    cents: Annotated[int, Field(gt=0, description="The amount, in the currency's smallest unit")],
    currency: str = "EUR",
    approved: bool = False,
) -> Receipt:
    """Charges a card, once a large amount has been approved."""
    if cents > CARD_LIMIT:
        raise weir.Fail("declined", "over the card's limit", retry=False)
    if cents > APPROVAL_LIMIT and not approved:
        raise weir.Block("needs approval")
    await asyncio.sleep(0.1)  # Where a payment provider would be called, with the idempotency key.
    context.set("paid", True)
    return Receipt(context.task.idempotency_key, f"{cents / 100:.2f} {currency}")


@charge.on_failure
async def note_failure(context: weir.Context, failure: weir.Failure) -> None:
    context.log(f"attempt {context.task.attempt} failed with {failure.code}", "warn")


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    weir.Worker([total, charge], sys.argv[1:] or None).run()
