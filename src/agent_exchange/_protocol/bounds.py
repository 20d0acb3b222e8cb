"""The types that bound what comes from another program. Only a broker or a gateway loads this."""

from typing import Annotated

from msgspec import Meta

from .wire import MOST_EDITED_PATHS

Word = Annotated[str, Meta(min_length=1, max_length=200)]
Line = Annotated[str, Meta(max_length=4096)]
Names = Annotated[list[Word], Meta(max_length=10_000)]
Paths = Annotated[list[Line], Meta(max_length=MOST_EDITED_PATHS)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
PageSize = Annotated[int, Meta(ge=1, le=1000)]
Pid = Annotated[int, Meta(gt=1, lt=2**31)]
Span = Annotated[float, Meta(gt=0)]
LaunchId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{8,32}\Z")]
MailboxId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
AttemptId = Annotated[str, Meta(pattern=r"\Amsg_\w{16,64}\.[0-9]{1,9}\Z")]
