"""Reads and checks the body of a request to the JSON API."""

from typing import Annotated, Any

from msgspec import Meta

from tapbench.errors import UsageError
from tapbench.validation import FieldTypes, check_fields
from tapbench.web.visit import Visit
from tapbench.wire import jsontext

Number = Annotated[int, Meta(gt=0, le=2**63 - 1, description="a whole number above 0")]
Flag = Annotated[bool, Meta(description="true or false")]
# An empty list is refused, since as a filter it would select everything.
SomeTexts = Annotated[list[str], Meta(min_length=1, description="a list of one or more strings")]
Ids = Annotated[list[Number], Meta(min_length=1, description="a list of one or more ids")]


def read_body(visit: Visit, types: FieldTypes, *required: str) -> dict[str, Any]:
    """Return the checked fields of the request's JSON body. A null counts as left out, and no body as no field."""
    try:
        body = jsontext.loads_clean(visit.body.decode()) if visit.body or required else {}
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise UsageError("the body must be a JSON object.")
    given = {name: value for name, value in body.items() if value is not None}
    check_fields(given, types, required)
    return given
