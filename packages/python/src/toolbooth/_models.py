"""What the client returns. Amounts are exact, and in whole tokens or units of the asset."""

from decimal import Decimal
from typing import Annotated, Any

from mcp.types import ContentBlock
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

# Dividing would round to the precision of the caller's decimal context.
Amount = Annotated[Decimal, BeforeValidator(lambda atto: Decimal(f"{atto}e-18"))]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class Tool(_Model):
    """A registry tool. A stranger wrote its name and description."""

    tool_id: str
    name: str
    description: str
    owner: str
    revision: int
    price: Amount = Field(validation_alias="price_per_call")
    """The most that one call costs."""
    gateway_host: str | None
    age_days: int
    payers: int | None = None
    """Accounts that have paid for it, by the indexer's word."""
    returning_payers: int | None = None
    """Those of them that have paid on more than one day."""


class Match(Tool):
    """A result of a search."""

    matched_function: str | None
    price: Decimal = Field(
        validation_alias=AliasChoices(
            "matched_function_price_in_tokens", "lowest_price_in_tokens", "price_in_tokens"
        )
    )
    """What a call of that function costs, or else of the cheapest one."""
    full_price: Amount = Field(validation_alias="price_per_call")
    """The most that any call of the tool costs, and what a direct payment takes."""


class Function(_Model):
    name: str
    description: str
    input_schema: dict[str, Any] = Field(validation_alias="inputSchema")
    price: Decimal | None = Field(None, validation_alias="price_in_tokens")
    """Its price, if the tool's functions do not all cost the same."""


class Description(Tool):
    status: str
    functions: list[Function]
    other_functions: list[str]
    """Those that there was no room for. Describe each by its name."""


class Receipt(_Model):
    tool_id: str
    function: str
    amount: Amount
    fee: Amount
    """A direct payment's chain fee, in the chain's token."""
    time: int
    chequebook: int | None = None
    channel: int | None = None
    transaction: str | None = None


class Answer(_Model):
    content: list[ContentBlock]
    structured: dict[str, Any] | None
    receipt: Receipt | None
    """None for a free call."""
    shared: bool
    """Whether this is the answer of an earlier, slow call. Its receipt is then that call's."""

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.content if block.type == "text")


class Balance(_Model):
    address: str
    currency: str = "tokens"
    spendable: Amount
    in_channels: Amount
    in_chequebooks: Amount
    kept_payments: Amount
    """Direct payments that have bought nothing yet."""
    spent_today: Amount
    left_today: Amount | None
