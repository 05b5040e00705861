"""What the client returns. Amounts are exact, and in whole tokens or units of the asset."""

from decimal import Decimal
from typing import Annotated, Any, Literal

from mcp.types import ContentBlock
from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

# Dividing would round to the precision of the caller's decimal context.
Amount = Annotated[Decimal, BeforeValidator(lambda atto: Decimal(f"{atto}e-18"))]


class _Model(BaseModel):
    model_config = ConfigDict(frozen=True)


class Rating(_Model):
    """A tool's ratings, each weighted by what its account has paid the tool."""

    stars: float | None
    """Their mean, from 1 to 5, if any counts."""
    raters: int
    volume: Amount
    """What those raters have paid."""


class Rated(_Model):
    """A rating that is on the chain."""

    tool_id: str
    stars: int
    counts: bool
    """If not, it will once the seller claims this account's cheques or vouchers."""
    fee: Amount
    transaction: str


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
    rating: Rating | None = None
    job_timeout_secs: int | None = None
    """The longest that a call may take, if its calls run as jobs."""


class MatchedFunction(_Model):
    name: str
    price: Decimal = Field(validation_alias="price_in_tokens")
    description: str | None = None
    input_schema: dict[str, Any] | None = Field(None, validation_alias="inputSchema")
    """Enough to call it. Only the best matches have this, and a description."""


class Match(Tool):
    """A result of a search."""

    matched_function: str | None
    matched_functions: list[MatchedFunction]
    """Up to three that match, with that one first."""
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
    problem: str | None = None
    """What is wrong with the seller's signed receipt, if anything is."""


class Job(_Model):
    """A call that goes on at its gateway. Times are Unix seconds."""

    id: str = Field(validation_alias="job")
    tool_id: str
    function: str
    status: Literal["running", "succeeded", "failed", "cancelled"]
    price: Amount
    started_at: int
    kept_until: int
    progress: dict[str, Any] | None
    """The tool's own `progress`, `total` and `message`, as far as it gives them."""


class Answer(_Model):
    content: list[ContentBlock]
    structured: dict[str, Any] | None
    receipt: Receipt | None
    """None for a free call."""
    signed_receipt: str | None
    """The seller's receipt, a JWS. Unless the `receipt` has a `problem`, it has been checked."""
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
